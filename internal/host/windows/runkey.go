//go:build windows

package windows

import (
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/afterboot/afterboot/internal/acl"
	"github.com/afterboot/afterboot/internal/vmkey"
)

// These keys are volatile, so Windows writes them to no hive. The class of the second is the secret.
// Whoever may list a key's children sees their classes, so it is the first that must be private.
const (
	privateBootKey = bootKey + `\Private`
	runDirKey      = privateBootKey + `\RunDir`
)

func (m *machine) RunDirKey() (vmkey.Key, error) {
	key, err := m.readRunDirKey()
	if err != nil {
		return nil, fmt.Errorf(`cannot keep a key in memory, at HKLM\%s: %w`, runDirKey, err)
	}
	return key, nil
}

func (m *machine) readRunDirKey() (vmkey.Key, error) {
	if _, err := m.BootID(); err != nil { // which makes the key above
		return nil, err
	}
	private, err := acl.Attributes(acl.Private)
	if err != nil {
		return nil, err
	}
	if err := makeVolatileKey(privateBootKey, "", private); err != nil {
		return nil, err
	}
	text, err := textOfThisBoot(runDirKey, hex.EncodeToString(vmkey.New()))
	if err != nil {
		return nil, err
	}
	key, err := hex.DecodeString(text)
	if err != nil || len(key) != vmkey.Size {
		return nil, errors.New("it is not Afterboot's; delete it")
	}
	return key, nil
}
