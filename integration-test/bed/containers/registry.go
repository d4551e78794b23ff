//go:build integration

// Package containers runs a real registry and real container runtimes, with all their state in
// a test's temporary folders.
package containers

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/https"
	"github.com/afterboot/afterboot/internal/sim"
)

const (
	// User is who may log in with a Registry's password.
	User = "builder"
	// ACRHost is the name under which a Registry takes tokens.
	ACRHost = "afterboottest.azurecr.io"
)

// Registry is docker-registry over TLS, with htpasswd.
type Registry struct {
	Host      string // on loopback, with its port
	Password  string
	Authority *sim.Authority

	storage   string
	transport *http.Transport
}

// StartRegistry runs a registry until the test ends. It keeps its content in dir.
func StartRegistry(t testing.TB, dir string) *Registry {
	t.Helper()
	authority, err := sim.NewAuthority()
	bed.Must(t, err)
	r := &Registry{
		Password: "password-" + rand.Text(), Authority: authority, storage: dir,
		transport: &http.Transport{TLSClientConfig: https.Trusting(authority)},
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(r.Password), bcrypt.MinCost)
	bed.Must(t, err)
	r.Host = r.launch(t, "{htpasswd: {realm: test, path: auth}}", []byte(User+":"+string(hash)))
	return r
}

// ForACR runs a second registry on the same content, which takes the tokens of a ACR at ACRHost.
func (r *Registry) ForACR(t testing.TB) http.Handler {
	t.Helper()
	host := r.launch(t, fmt.Sprintf("{token: {realm: 'https://%s/oauth2/token', service: %[1]s, issuer: %s, rootcertbundle: auth}}",
		ACRHost, ACRIssuer), r.Authority.PEM())
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: host})
	proxy.Transport, proxy.ErrorLog = r.transport, log.New(io.Discard, "", 0)
	return proxy
}

var announcement = regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)

func (r *Registry) launch(t testing.TB, auth string, authFile []byte) (host string) {
	certificate, key, err := https.IssuePEM(r.Authority, "127.0.0.1")
	bed.Must(t, err)
	config := fmt.Sprintf("version: 0.1\nauth: %s\nstorage: {filesystem: {rootdirectory: %q}}\n"+
		"http: {addr: '127.0.0.1:0', tls: {certificate: server.crt, key: server.key}}\n", auth, r.storage)
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"config.yml": config, "auth": string(authFile), "server.crt": string(certificate), "server.key": string(key)})
	output := daemon(t, dir, "docker-registry", "serve", "config.yml")
	bed.Eventually(t, func() error {
		match := announcement.FindSubmatch(output())
		if match == nil {
			return fmt.Errorf("the registry does not listen:\n%s", output())
		}
		host = string(match[1])
		return nil
	})
	return host
}

// Push stores an image or an index as repository:tag, and returns its digest.
func (r *Registry) Push(t testing.TB, tag string, content interface {
	remote.Taggable
	Digest() (v1.Hash, error)
},
) string {
	t.Helper()
	ref, err := name.NewTag(r.Host + "/" + tag)
	bed.Must(t, err)
	bed.Must(t, remote.Push(ref, content, remote.WithTransport(r.transport), remote.WithAuth(&authn.Basic{Username: User, Password: r.Password})))
	digest, err := content.Digest()
	bed.Must(t, err)
	return digest.String()
}

// Corrupt changes one byte of a stored layer.
func (r *Registry) Corrupt(t testing.TB, layer v1.Layer) {
	t.Helper()
	digest, err := layer.Digest()
	bed.Must(t, err)
	path := filepath.Join(r.storage, "docker/registry/v2/blobs/sha256", digest.Hex[:2], digest.Hex, "data")
	data, err := os.ReadFile(path)
	bed.Must(t, err)
	data[len(data)/2]++
	bed.Must(t, os.WriteFile(path, data, 0o600))
}

func writeFiles(t testing.TB, dir string, files map[string]string) {
	for name, content := range files {
		bed.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		bed.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

// environ finds the component's programs and libraries, and none of the machine's that have the same names.
func environ(t testing.TB, home string) []string {
	root := bed.Component(t, "containers")
	libraries, _ := filepath.Glob(filepath.Join(root, "*/*-linux-gnu")) // the pattern is valid
	more, _ := filepath.Glob(filepath.Join(root, "usr/lib/*-linux-gnu"))
	return []string{
		fmt.Sprintf("PATH=%s/usr/bin:%[1]s/usr/sbin:/usr/bin:/bin", root),
		"LD_LIBRARY_PATH=" + strings.Join(append(libraries, more...), ":"),
		"HOME=" + home, "TMPDIR=" + home,
	}
}

func program(t testing.TB, name string) string {
	found, _ := filepath.Glob(filepath.Join(bed.Component(t, "containers"), "usr/*bin", name)) // the pattern is valid
	if len(found) == 0 {
		t.Fatalf("the component has no %s", name)
	}
	return found[0]
}

// daemon runs a program in dir until the test ends, and returns a way to read what it has printed.
func daemon(t testing.TB, dir, name string, args ...string) (output func() []byte) {
	file, err := os.Create(filepath.Join(dir, name+".log"))
	bed.Must(t, err)
	defer file.Close()
	cmd := exec.Command(program(t, name), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, environ(t, dir), file, file
	bed.Must(t, cmd.Start())
	output = func() []byte {
		data, _ := os.ReadFile(file.Name()) // for a message only
		return bytes.TrimSpace(data[max(0, len(data)-3000):])
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // so that it takes its mounts away
		_ = cmd.Wait()
		if t.Failed() && name != "docker-registry" {
			t.Logf("the end of %s's log:\n%s", name, output())
		}
	})
	return output
}
