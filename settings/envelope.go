package settings

import (
	"crypto"
	"encoding/json"
	"strings"

	"github.com/afterboot/afterboot/internal/cms"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/settings/internal/document"
)

// Envelope is the content of an N.settings file, with the protected section still encrypted.
type Envelope struct {
	Public     json.RawMessage
	Protected  []byte // CMS EnvelopedData
	Thumbprint string // names the key that opens Protected
}

const (
	adviceRewrite   = "Update the extension, so that the guest agent writes the settings again."
	adviceReencrypt = "Update the extension with its protected settings, so that Azure encrypts them again."
)

var hexadecimal = lazy.Compile(`^[0-9A-Fa-f]+$`)

// ReadEnvelopeFile returns the bytes of an N.settings file, and refuses one that is too large to hold settings.
func ReadEnvelopeFile(path string) ([]byte, error) {
	data, err := readPast(path, maxEnvelope)
	switch {
	case err != nil:
		return nil, failure.New(failure.SettingsUnreadable, adviceRewrite, "cannot read the settings: %v", err)
	case len(data) > maxEnvelope:
		return nil, failure.New(failure.SettingsInvalid, "Move long scripts into files that the steps download.",
			"%s is larger than %d MiB", path, maxEnvelope>>20)
	}
	return data, nil
}

// ReadEnvelope reads an N.settings file. The agent writes that file in place, so an error can mean
// that it has not finished. An extension without settings gets an empty Envelope.
func ReadEnvelope(path string) (*Envelope, error) {
	data, err := ReadEnvelopeFile(path)
	if err != nil {
		return nil, err
	}
	return ParseEnvelope(path, data)
}

// ParseEnvelope is ReadEnvelope for a file that has been read already.
func ParseEnvelope(path string, data []byte) (*Envelope, error) {
	var file struct {
		RuntimeSettings []struct {
			HandlerSettings struct {
				PublicSettings                  json.RawMessage
				ProtectedSettings               string
				ProtectedSettingsCertThumbprint string
			}
		}
	}
	data = text.Unix(data) // the agent of Windows may start it with a byte order mark
	switch err := json.Unmarshal(data, &file); {
	case err == nil, len(data) == 0:
	case strings.HasSuffix(err.Error(), "exceeded max depth"): // the parser's own limit, which has no type
		return nil, failure.New(failure.SettingsInvalid, "Correct the settings.", "%s is nested more than %d levels deep", path, document.MaxDepth)
	default:
		return nil, failure.New(failure.SettingsUnreadable, adviceRewrite,
			"%s is half-written, or is not a settings file", path)
	}
	switch count := len(file.RuntimeSettings); {
	case count == 0:
		return &Envelope{}, nil
	case count > 1:
		return nil, failure.New(failure.SettingsUnreadable, adviceRewrite,
			"%s holds %d sets of settings instead of one", path, count)
	}

	given := file.RuntimeSettings[0].HandlerSettings
	envelope := &Envelope{Thumbprint: given.ProtectedSettingsCertThumbprint}
	if string(given.PublicSettings) != "null" {
		envelope.Public = given.PublicSettings
	}
	if given.ProtectedSettings != "" {
		var ok bool
		if envelope.Protected, ok = text.FromBase64(given.ProtectedSettings); !ok {
			return nil, failure.New(failure.SettingsUnreadable, adviceReencrypt,
				"the protected settings in %s are not base64", path)
		}
	}
	return envelope, nil
}

// Open decrypts the protected section with the key that the agent keeps in certDir, which is the
// parent of the handler's directory. The agent can deliver settings before their key.
func (e *Envelope) Open(certDir string) (Sections, error) {
	return e.OpenWith(func(thumbprint string) (crypto.Decrypter, error) { return cms.ReadKey(certDir, thumbprint) })
}

// OpenWith is Open for keys that are kept elsewhere, as in a certificate store.
// FindKey is given the certificate's thumbprint, in upper case.
func (e *Envelope) OpenWith(findKey func(thumbprint string) (crypto.Decrypter, error)) (Sections, error) {
	if len(e.Protected) == 0 {
		return Sections{Public: e.Public}, nil
	}
	if len(e.Thumbprint) > 128 || !hexadecimal.MatchString(e.Thumbprint) {
		return Sections{}, failure.New(failure.DecryptionFailed, adviceReencrypt,
			"cannot decrypt the protected settings: their certificate thumbprint is missing or not hexadecimal")
	}
	thumbprint := strings.ToUpper(e.Thumbprint)
	key, err := findKey(thumbprint)
	if err != nil {
		return Sections{}, err
	}
	protected, err := cms.Decrypt(e.Protected, key)
	if err != nil {
		return Sections{}, failure.New(failure.DecryptionFailed, adviceReencrypt,
			"cannot decrypt the protected section with certificate %s: %v", thumbprint, err)
	}
	return Sections{Public: e.Public, Protected: protected}, nil
}
