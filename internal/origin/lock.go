package origin

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/vmkey"
)

// This file guards secrets that must outlast their request, as well as that request has guarded them.

// Locked is such secrets. Exactly one field is set.
type Locked struct {
	// ToCertificate is encrypted to a certificate of the guest agent.
	ToCertificate json.RawMessage `json:"toCertificate,omitempty"`
	// ToMemory is encrypted under a key that ends with the boot.
	ToMemory []byte `json:"toMemory,omitempty"`
	// AsGiven is for secrets that have come in a plain file on a disk.
	AsGiven []byte `json:"asGiven,omitempty"`
}

// Lock guards secrets of a request.
func (o Origins) Lock(req request.Request, secrets []byte) (locked Locked, err error) {
	if certificate := o.findCertificate(); certificate != nil {
		locked.ToCertificate, err = certificate.encrypt(secrets)
		return locked, err
	}
	if req.Files != nil && req.Files.Keeping == "" && !o.Machine.InMemory(req.Files.Protected) {
		return Locked{AsGiven: secrets}, nil
	}
	key, err := o.readMemoryKey()
	if errors.Is(err, fs.ErrNotExist) {
		key = vmkey.New()
		err = o.writeMemoryKey(key)
	}
	return Locked{ToMemory: key.Encrypt("", secrets)}, err
}

// Unlock undoes Lock, unless the key has gone.
func (o Origins) Unlock(locked Locked) ([]byte, error) {
	switch {
	case locked.ToCertificate != nil:
		return o.decryptSection(locked.ToCertificate)
	case locked.ToMemory == nil:
		return locked.AsGiven, nil
	}
	key, _ := o.readMemoryKey() // without it, nothing decrypts
	secrets, err := key.Decrypt("", locked.ToMemory)
	if err != nil {
		return nil, errors.New("their key was in memory only, and has gone with a reboot")
	}
	return secrets, nil
}

func (o Origins) memoryKeyFile() string { return filepath.Join(o.Place.RunDir, "undo.key") }

func (o Origins) readMemoryKey() (vmkey.Key, error) {
	sealed, err := durable.ReadFile(o.memoryKeyFile())
	if err != nil {
		return nil, err
	}
	return o.unseal(sealed)
}

func (o Origins) writeMemoryKey(key vmkey.Key) error {
	sealed, err := o.seal(key)
	if err != nil {
		return err
	}
	return durable.WriteFile(o.memoryKeyFile(), sealed, 0o600)
}
