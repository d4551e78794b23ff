package wait

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/vmkey"
)

func TestTheCertificateIsValidWhateverThisMachinesClockSays(t *testing.T) {
	for _, years := range []int{-20, 5} {
		e := entry{ID: "id", Started: time.Now().AddDate(years, 0, 0)}
		private, err := e.privateKey(vmkey.Key("key"))
		must(t, err)
		callback, err := e.newEndpoint("node", 443, private)
		must(t, err)
		certificate, err := x509.ParseCertificate(callback.Certificate)
		must(t, err)
		trusted := x509.NewCertPool()
		trusted.AddCert(certificate)
		if _, err := certificate.Verify(x509.VerifyOptions{DNSName: "node", Roots: trusted}); err != nil {
			t.Errorf("%+d years off: %v", years, err)
		}
	}
}
