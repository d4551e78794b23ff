//go:build linux

package linux

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/cms"
)

func (*machine) Key(certDir, thumbprint string) (crypto.Decrypter, error) {
	return cms.ReadKey(certDir, thumbprint)
}

// AgentCertificates takes the files THUMBPRINT.crt. That leaves out TransportCert.pem, which the agent makes anew as it starts.
func (m *machine) AgentCertificates() (certDir string, thumbprints []string) {
	certDir = m.Path(cmp.Or(m.agentSetting("Lib.Dir"), "/var/lib/waagent"))
	found := map[string]*x509.Certificate{}
	entries, _ := os.ReadDir(certDir) // a machine need not have the agent
	for _, entry := range entries {
		thumbprint, isCertificate := strings.CutSuffix(entry.Name(), ".crt")
		if !isCertificate || !isThumbprint(thumbprint) {
			continue
		}
		if certificate := readCertificate(filepath.Join(certDir, entry.Name())); certificate != nil {
			found[thumbprint] = certificate
			thumbprints = append(thumbprints, thumbprint)
		}
	}
	slices.SortStableFunc(thumbprints, func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(found[a]), rank(found[b])), found[b].NotBefore.Compare(found[a].NotBefore))
	})
	return certDir, thumbprints
}

// isThumbprint is false for the numbers that the agent gives to files while it unpacks them.
func isThumbprint(name string) bool {
	return len(name) == 40 && strings.Trim(name, "0123456789ABCDEF") == ""
}

func rank(certificate *x509.Certificate) int {
	if bytes.Contains(certificate.RawSubject, []byte(cms.PlatformSubject)) {
		return 0
	}
	return 1
}

// readCertificate returns nil for a file that has none. One that Go finds fault with may still have a good key, so it is only ranked last.
func readCertificate(path string) *x509.Certificate {
	text, _ := os.ReadFile(path)
	block, _ := pem.Decode(text)
	if block == nil {
		return nil
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return &x509.Certificate{}
	}
	return certificate
}
