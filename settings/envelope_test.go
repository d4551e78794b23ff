package settings_test

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/cms"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

const thumbprint = "0123456789ABCDEF0123456789ABCDEF01234567"

// agent is the guest agent's folder, with a key in it that the real openssl made.
type agent struct{ dir, keyFile string }

func newAgent(t *testing.T) agent {
	t.Helper()
	if _, err := exec.LookPath("openssl"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("openssl is not installed")
	}
	a := agent{dir: t.TempDir()}
	a.keyFile = filepath.Join(a.dir, thumbprint+".prv")
	key := a.openssl(t, "", "req -x509 -newkey rsa:2048 -nodes -subj /DC=vm -out vm.crt -keyout -")
	writeFile(t, a.keyFile, "Bag Attributes\n    localKeyID: 01 00 00 00\nKey Attributes\n"+key)
	return a
}

func (a agent) openssl(t *testing.T, input, arguments string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "openssl", strings.Fields(arguments)...)
	cmd.Dir, cmd.Stdin = a.dir, strings.NewReader(input)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("openssl %s: %v", arguments, err)
	}
	return string(out)
}

func (a agent) settingsFile(t *testing.T, public, protected string) string {
	t.Helper()
	encrypted := a.openssl(t, protected, "cms -encrypt -binary -outform DER -des3 vm.crt")
	return fmt.Sprintf(`{"runtimeSettings":[{"handlerSettings":{"publicSettings":%s,"protectedSettings":%q,"protectedSettingsCertThumbprint":%q}}]}`,
		public, base64.StdEncoding.EncodeToString([]byte(encrypted)), thumbprint)
}

func readEnvelope(t *testing.T, content string) (*settings.Envelope, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "0.settings")
	writeFile(t, path, content)
	return settings.ReadEnvelope(path)
}

func TestAnExtensionWithoutSettingsGetsEmptySections(t *testing.T) {
	for _, content := range []string{
		"", "{}", `{"runtimeSettings":[]}`, `{"runtimeSettings":[{"handlerSettings":{"protectedSettings":""}}]}`,
		`{"runtimeSettings":[{"handlerSettings":{"publicSettings":null,"protectedSettings":null,"protectedSettingsCertThumbprint":null}}]}`,
	} {
		envelope, err := readEnvelope(t, content)
		if err != nil {
			t.Fatalf("%q: %v", content, err)
		}
		if got, err := envelope.Open(t.TempDir()); err != nil || got.Public != nil || got.Protected != nil {
			t.Errorf("%q: %q, %v", content, got, err)
		}
	}
}

func TestAMissingOrHalfWrittenFileIsUnreadable(t *testing.T) {
	_, err := settings.ReadEnvelope(filepath.Join(t.TempDir(), "3.settings"))
	wantFailure(t, err, failure.SettingsUnreadable, "3.settings")

	const whole = `{"runtimeSettings":[{"handlerSettings":{"protectedSettings":"CANARY!"}}]}`
	for size := 1; size < len(whole); size++ {
		_, err := readEnvelope(t, whole[:size])
		wantFailure(t, err, failure.SettingsUnreadable, "half-written")
	}
	_, err = readEnvelope(t, whole)
	wantFailure(t, err, failure.SettingsUnreadable, "not base64")
	_, err = readEnvelope(t, `{"runtimeSettings":[{},{}]}`)
	wantFailure(t, err, failure.SettingsUnreadable, "2 sets of settings")
}

func TestOpeningTheProtectedSection(t *testing.T) {
	const public, protected = `{"timestamp": 12345678901234567890}`, `{"commandToExecute": "CANARY"}`
	a := newAgent(t)
	key := readFile(t, a.keyFile)
	envelope, err := readEnvelope(t, a.settingsFile(t, public, protected))
	if err != nil {
		t.Fatal(err)
	}

	t.Run("gives both sections byte for byte", func(t *testing.T) {
		block, _ := pem.Decode([]byte(key))
		parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		if err != nil {
			t.Fatal(err)
		}
		pkcs1 := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(parsed.(*rsa.PrivateKey))})
		lower := *envelope
		lower.Thumbprint = strings.ToLower(thumbprint)
		for _, form := range []string{key, string(pkcs1), readFile(t, filepath.Join(a.dir, "vm.crt")) + key} {
			writeFile(t, a.keyFile, form)
			if got, err := lower.Open(a.dir); err != nil || string(got.Public) != public || string(got.Protected) != protected {
				t.Errorf("got %q, %v", got, err)
			}
		}
	})

	t.Run("waits for a key that is absent or half-written", func(t *testing.T) {
		_, err := envelope.Open(t.TempDir())
		wantFailure(t, err, failure.CertificateMissing, thumbprint)
		for _, size := range []int{0, 20, len(key) / 2, len(key) - 5} {
			writeFile(t, a.keyFile, key[:size])
			_, err := envelope.Open(a.dir)
			wantFailure(t, err, failure.CertificateMissing, thumbprint)
		}
	})

	t.Run("fails with the wrong key", func(t *testing.T) {
		_, err := envelope.Open(newAgent(t).dir)
		wantFailure(t, err, failure.DecryptionFailed, "encrypted for another key")

		other, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
		if err != nil {
			t.Fatal(err)
		}
		writeFile(t, a.keyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: other})))
		_, err = envelope.Open(a.dir)
		wantFailure(t, err, failure.DecryptionFailed, "not an unencrypted RSA key")
	})

	t.Run("never takes a thumbprint for a path", func(t *testing.T) {
		writeFile(t, a.keyFile, key)
		for _, bad := range []string{"", "../" + thumbprint, thumbprint + "\n"} {
			_, err := (&settings.Envelope{Protected: envelope.Protected, Thumbprint: bad}).Open(filepath.Join(a.dir, "below"))
			wantFailure(t, err, failure.DecryptionFailed, "not hexadecimal")
		}
	})
}

// storedKey decrypts, and like a certificate store does not release its key.
type storedKey struct{ crypto.Decrypter }

func TestAKeyThatIsNeverReleasedOpensTheProtectedSection(t *testing.T) {
	a := newAgent(t)
	envelope, err := readEnvelope(t, a.settingsFile(t, "{}", "hidden"))
	if err != nil {
		t.Fatal(err)
	}
	got, err := envelope.OpenWith(func(thumbprint string) (crypto.Decrypter, error) {
		key, err := cms.ReadKey(a.dir, thumbprint)
		return storedKey{key}, err
	})
	if err != nil || string(got.Protected) != "hidden" {
		t.Errorf("got %q, %v", got.Protected, err)
	}
}
