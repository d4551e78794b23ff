package app_test

import (
	"crypto"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/cms"
	"github.com/afterboot/afterboot/internal/poll"
)

// At five looks a second, the days that these tests simulate would take Wine hours.
func init() { poll.Slowest = 10 * time.Second }

var (
	absolutePath = regexp.MustCompile(`("(waitFor|kubeconfig)":\[?")/`)
	onlyForLinux = regexp.MustCompile(`"hold":"kubelet"|"user":|"waitFor":"cloud-init"`)
)

// forThisSystem puts the paths in a test's settings on a drive. It skips the rest of a test that asks for what Windows refuses.
func (m *vm) forThisSystem(settings string) string {
	if found := onlyForLinux.FindString(settings); found != "" {
		m.t.Skip("Windows has no", found)
	}
	return absolutePath.ReplaceAllString(settings, "${1}C:/")
}

// asInTests takes the drive off again.
func asInTests(condition string) string { return strings.TrimPrefix(condition, "C:") }

// Key and AgentCertificates keep to files, since all tests would share the one certificate store.
func (*vm) Key(certDir, thumbprint string) (crypto.Decrypter, error) {
	return cms.ReadKey(certDir, thumbprint)
}

func (m *vm) AgentCertificates() (certDir string, thumbprints []string) {
	for _, path := range m.glob(agentDir + "/*.crt") {
		thumbprints = append(thumbprints, strings.TrimSuffix(filepath.Base(path), ".crt"))
	}
	return m.Path(agentDir), thumbprints
}
