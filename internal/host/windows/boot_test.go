//go:build windows

package windows

import "testing"

func TestEachProcessOfABootGetsTheSameID(t *testing.T) {
	first, err := New(nil).BootID()
	if second, errAgain := New(nil).BootID(); err != nil || errAgain != nil || first != second {
		t.Errorf("got %q and %q, with %v and %v", first, second, err, errAgain)
	}
}
