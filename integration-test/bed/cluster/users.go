//go:build integration

package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// User is a client certificate, in PEM, and the way to the API server.
type User struct {
	Certificate, Key, Authority string
	// Address is the API server's, unless a test puts a Gate's here.
	Address string

	roots *x509.CertPool
}

// User makes a credential. It may do nothing unless its name or a group is bound to a role.
func (c *Cluster) User(t testing.TB, name string, groups ...string) User {
	certificate, key := c.authority.issue(t, &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
	der, err := x509.MarshalECPrivateKey(key)
	bed.Must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(c.authority.certificate)
	return User{
		Certificate: encode("CERTIFICATE", certificate.Raw), Key: encode("EC PRIVATE KEY", der),
		Authority: encode("CERTIFICATE", c.authority.certificate.Raw), Address: Address, roots: roots,
	}
}

// Kubeconfig has the certificate and the key inline.
func (u User) Kubeconfig() string {
	return u.KubeconfigWith(fmt.Sprintf("client-certificate-data: %s, client-key-data: %s", inline(u.Certificate), inline(u.Key)))
}

// KubeconfigWith has these fields for its user instead.
func (u User) KubeconfigWith(fields string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority-data: %s}}]
users: [{name: test, user: {%s}}]
`, u.Address, inline(u.Authority), fields)
}

// ReleaseKubeconfig fills in the example's kubeconfig with a token of the example's service account.
func (c *Cluster) ReleaseKubeconfig(t testing.TB) string {
	text, err := os.ReadFile(filepath.Join(bed.Checkout(t), "examples/kubernetes/settings/taint.protected.yaml"))
	bed.Must(t, err)
	var protected struct{ Secrets map[string]string }
	bed.Must(t, yaml.Unmarshal(text, &protected))
	var request struct{ Status struct{ Token string } }
	c.Call(t, http.MethodPost, "/api/v1/namespaces/kube-system/serviceaccounts/afterboot/token", "{}", &request)
	return strings.NewReplacer("SERVER", "https://"+Address, "TOKEN", request.Status.Token,
		"AUTHORITY", inline(encode("CERTIFICATE", c.authority.certificate.Raw))).Replace(protected.Secrets["RELEASE_KUBECONFIG"])
}

type authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

func newAuthority(t testing.TB) *authority {
	var a authority
	a.certificate, a.key = a.issue(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test cluster"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return &a
}

// issue signs a certificate, with that certificate's own key if the authority has none yet.
func (a authority) issue(t testing.TB, template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	bed.Must(t, err)
	if a.key == nil {
		a = authority{template, key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	bed.Must(t, err)
	certificate, err := x509.ParseCertificate(der)
	bed.Must(t, err)
	return certificate, key
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func inline(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
