//go:build linux

package linux

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/cms"
	"github.com/afterboot/afterboot/internal/host"
)

func TestAzuresNewestCertificateComesFirstAndTheTransportsNever(t *testing.T) {
	root := t.TempDir()
	write := func(path string, content []byte) {
		path = filepath.Join(root, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	certificate := func(domain string, year int) []byte {
		public, private, _ := ed25519.GenerateKey(nil)
		domainComponent := pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}, Value: domain}
		template := &x509.Certificate{
			Subject:   pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{domainComponent}},
			NotBefore: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC),
		}
		der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		if err != nil {
			t.Fatal(err)
		}
		return append([]byte("Bag Attributes\n"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	thumbprint := func(digit string) string { return strings.Repeat(digit, 40) }
	write("etc/waagent.conf", []byte("Lib.Dir=/data/agent\n"))
	for name, content := range map[string][]byte{
		thumbprint("A") + ".crt": certificate("contoso", 2030),
		thumbprint("B") + ".crt": certificate(cms.PlatformSubject, 2020),
		thumbprint("C") + ".crt": certificate(cms.PlatformSubject, 2021),
		thumbprint("D") + ".crt": nil,
		"0.crt":                  certificate(cms.PlatformSubject, 2030),
		"TransportCert.pem":      certificate("LinuxTransport", 2030),
	} {
		write("data/agent/"+name, content)
	}

	dir, got := New(host.Env{rootVariable + "=" + root}).AgentCertificates()
	if want := []string{thumbprint("C"), thumbprint("B"), thumbprint("A")}; dir != root+"/data/agent" || !slices.Equal(got, want) {
		t.Errorf("got %q in %s, want %q", got, dir, want)
	}
}

func TestOnlyAFileSystemInMemoryCountsAsMemory(t *testing.T) {
	m := New(nil)
	if !m.InMemory("/dev/shm/no/such/folder") || m.InMemory("/proc/no/such/folder") {
		t.Error("want /dev/shm to be memory for files, and /proc not")
	}
}
