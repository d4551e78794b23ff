package origin

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	_ "crypto/sha1" // the hashes of the padding
	_ "crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/vmkey"
	"github.com/afterboot/afterboot/settings"
)

// This file keeps a protected section that has come on standard input and holds a secret.

// keyWait is how long a key may be missing after a boot. The guest agent fetches its certificates again as it starts.
const keyWait = 5 * time.Minute

// OtherWaysForSecrets is the advice for a machine on which such a section cannot be kept for long enough.
func OtherWaysForSecrets(lastingPlace string) string {
	return "Move the secrets to Key Vault, or bring them in an extension's protected settings, with which Azure sends a certificate, " +
		"or give --protected a file " + lastingPlace + "."
}

const adviceRepeat = "Repeat the same `afterboot apply`, or have the carrier call it again. Finished steps stay finished."

// certificate is one of the guest agent's.
type certificate struct {
	Dir        string `json:"dir"`
	Thumbprint string `json:"thumbprint"`
	// UsesSHA1 says that the key cannot undo OAEP with SHA-256, as those of some providers cannot. OAEP is sound with either hash.
	UsesSHA1 bool `json:"usesSha1,omitempty"`
	public   *rsa.PublicKey
}

func (c certificate) padding() *rsa.OAEPOptions {
	if c.UsesSHA1 {
		return &rsa.OAEPOptions{Hash: crypto.SHA1}
	}
	return &rsa.OAEPOptions{Hash: crypto.SHA256}
}

// opensWith reports whether the key undoes what is encrypted to the certificate. A reboot is too late to find that out.
func (c certificate) opensWith(key crypto.Decrypter) bool {
	sample := vmkey.New()
	encrypted, err := rsa.EncryptOAEPWithOptions(rand.Reader, c.public, sample, c.padding())
	if err != nil {
		return false
	}
	decrypted, err := key.Decrypt(rand.Reader, encrypted, c.padding())
	return err == nil && bytes.Equal(decrypted, sample)
}

// findCertificate returns the best one whose key is there and works, or nil.
func (o Origins) findCertificate() *certificate {
	dir, thumbprints := o.Machine.AgentCertificates()
	for _, thumbprint := range thumbprints {
		key, err := o.Machine.Key(dir, thumbprint)
		if err != nil {
			continue
		}
		public, isRSA := key.Public().(*rsa.PublicKey)
		for _, usesSHA1 := range []bool{false, true} {
			if c := (certificate{Dir: dir, Thumbprint: thumbprint, UsesSHA1: usesSHA1, public: public}); isRSA && c.opensWith(key) {
				return &c
			}
		}
	}
	return nil
}

// encryptedSection is what the disk has of such a section.
type encryptedSection struct {
	Certificate certificate `json:"certificate"`
	// Key opens Content, and is itself encrypted to the certificate.
	Key     []byte `json:"key"`
	Content []byte `json:"content"`
}

func (c certificate) encrypt(section []byte) ([]byte, error) {
	key := vmkey.New()
	encryptedKey, err := rsa.EncryptOAEPWithOptions(rand.Reader, c.public, key, c.padding())
	if err != nil {
		return nil, fmt.Errorf("cannot encrypt the protected settings to certificate %s: %w", c.Thumbprint, err)
	}
	return json.Marshal(encryptedSection{Certificate: c, Key: encryptedKey, Content: key.Encrypt(c.Thumbprint, section)})
}

func (o Origins) decryptSection(stored []byte) ([]byte, error) {
	var encrypted encryptedSection
	if err := json.Unmarshal(stored, &encrypted); err != nil {
		return nil, err
	}
	c := encrypted.Certificate
	private, err := o.Machine.Key(c.Dir, c.Thumbprint)
	if err != nil {
		return nil, err
	}
	key, err := private.Decrypt(rand.Reader, encrypted.Key, c.padding())
	if err != nil {
		return nil, fmt.Errorf("the key of certificate %s is no longer the one that they were encrypted to", c.Thumbprint)
	}
	return vmkey.Key(key).Decrypt(c.Thumbprint, encrypted.Content)
}

// readInput opens new settings whose protected section has come on standard input, and chooses how to keep that.
func (o Origins) readInput(files request.Files) (*Settings, error) {
	sections, err := settings.ReadPipedFor(o.Machine.OS(), files.Public, []byte(files.Input))
	if err != nil {
		return nil, err
	}
	s, err := parse(o.Machine.OS(), sections, applyLabel)
	if err != nil {
		return nil, err
	}
	if _, secret := s.Settings.Confidential(s.canonical); secret == nil {
		return s, nil
	}
	s.Keeping = request.InMemory
	s.certificate = o.findCertificate()
	if s.certificate != nil {
		s.Keeping = request.Encrypted
	}
	return s, nil
}

// checkMemory refuses a section that would end up on a disk.
func (o Origins) checkMemory(s *Settings) error {
	if s.Keeping != request.InMemory {
		return nil
	}
	if key, err := o.Machine.RunDirKey(); err != nil || key != nil || o.Machine.InMemory(o.Place.RunDir) {
		return err
	}
	return failure.New(failure.SettingsUnreadable, OtherWaysForSecrets(o.Machine.Words().LastingPlace),
		"the protected settings cannot be kept: the guest agent has no certificate to encrypt them to, and %s is on a disk, not in memory", o.Place.Home.RunDir)
}

// keepPiped names the copy after the section alone. So all requests with that section get it back when one of them is repeated.
func (o Origins) keepPiped(s *store.Store, opened *Settings) (path string, err error) {
	section := opened.canonical.Protected
	name := s.Key().Sum(request.StandardInput, string(section))
	if opened.Keeping == request.InMemory {
		sealed, err := o.seal(section)
		if err != nil {
			return "", err
		}
		return s.KeepCopyInMemory(name, sealed)
	}
	encrypted, err := opened.certificate.encrypt(section)
	if err != nil {
		return "", err
	}
	return s.ReplaceCopy(name, encrypted)
}

// readPiped looks in both places, since a later request may have kept the same section in the other way.
func (o Origins) readPiped(path string) ([]byte, error) {
	if inMemory := o.Place.InMemory(path); durable.Exists(inMemory) {
		sealed, err := o.Place.ReadCopy(inMemory)
		if err != nil {
			return nil, err
		}
		return o.unseal(sealed)
	}
	if !durable.Exists(path) {
		return nil, failure.New(failure.SecretsGone, adviceRepeat,
			"the protected settings came on standard input and were in memory only, so they have gone with the reboot")
	}
	stored, err := o.Place.ReadCopy(path)
	if err != nil {
		return nil, err
	}
	section, err := o.decryptSection(stored)
	if err != nil {
		return nil, failure.New(failure.SecretsGone, adviceRepeat,
			"the protected settings came on standard input, and Afterboot cannot decrypt its copy: %s", failure.From(err).Cause)
	}
	return section, nil
}
