//go:build windows

package windows

import (
	"bytes"
	"testing"

	"github.com/afterboot/afterboot/internal/vmkey"
)

func TestAllWhoAskInOneBootGetOneKey(t *testing.T) {
	first, firstErr := newMachine(nil).RunDirKey()
	second, secondErr := newMachine(nil).RunDirKey()
	if firstErr != nil || secondErr != nil || len(first) != vmkey.Size || !bytes.Equal(first, second) {
		t.Errorf("got %x, %v and then %x, %v", first, firstErr, second, secondErr)
	}
}
