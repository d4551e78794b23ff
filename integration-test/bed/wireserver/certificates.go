//go:build integration

package wireserver

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

var cipherOptions = map[string]string{"DES_EDE3_CBC": "-des3", "AES128_CBC": "-aes128"}

// Rotate makes this the certificate that the server hands out.
func (s *Server) Rotate(tenant *sim.Tenant) {
	pfx := exportPFX(s.t, tenant)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Tenant, s.pfx = tenant, pfx
}

// SetBundle makes this the PKCS #12 file in which the server hands out its certificate.
func (s *Server) SetBundle(pfx []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pfx = pfx
}

func exportPFX(t testing.TB, tenant *sim.Tenant) []byte {
	if _, err := exec.LookPath("openssl"); err != nil {
		bed.Unavailable(t, "openssl is not installed")
	}
	dir := t.TempDir()
	bed.Must(t, tenant.WriteFiles(dir))
	base := filepath.Join(dir, tenant.Thumbprint())
	pfx, err := openssl(nil, "pkcs12", "-export", "-in", base+".crt", "-inkey", base+".prv", "-passout", "pass:")
	bed.Must(t, err)
	return pfx
}

func (s *Server) serveCertificates(w http.ResponseWriter, r *http.Request) {
	sealed, err := s.sealPFX(r.Header.Get("x-ms-guest-agent-public-x509-cert"), r.Header.Get("x-ms-cipher-name"))
	if err != nil {
		s.fail(w, r, err)
		return
	}
	fmt.Fprint(w, "<CertificateFile><Format>Pkcs7BlobWithPfxContents</Format><Data>")
	// The agent hands the text to openssl as MIME, which has short lines.
	for line := range slices.Chunk(sealed, 48) {
		fmt.Fprintln(w, base64.StdEncoding.EncodeToString(line))
	}
	fmt.Fprint(w, "</Data></CertificateFile>")
}

// sealPFX encrypts to the caller's transport certificate, which it names by key id as Azure does.
func (s *Server) sealPFX(certificate, cipher string) ([]byte, error) {
	option, known := cipherOptions[cipher]
	if !known {
		return nil, fmt.Errorf("unknown cipher %q", cipher)
	}
	der, err := base64.StdEncoding.DecodeString(certificate)
	if err != nil {
		return nil, err
	}
	recipient := filepath.Join(s.t.TempDir(), "transport.der")
	if err := os.WriteFile(recipient, der, 0o600); err != nil {
		return nil, err
	}
	return openssl(s.pfx, "cms", "-encrypt", "-binary", "-outform", "DER", "-keyid", option, recipient)
}

func openssl(input []byte, args ...string) ([]byte, error) {
	var complaint bytes.Buffer
	cmd := exec.Command("openssl", args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("openssl %s: %w: %s", args[0], err, &complaint)
	}
	return output, nil
}
