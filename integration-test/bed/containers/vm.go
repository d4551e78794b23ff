//go:build integration

package containers

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

// Registries is one store of images behind a password, and behind tokens.
type Registries struct {
	*Registry
	Tokens http.Handler
}

// VM is a machine that can reach both. It has a repository of its own.
type VM struct {
	bed.VM
	Registries
	ACR        *ACR
	Repository string
	network    string // public settings
}

// NewVM puts intercept, if it is not nil, between the machine and ACR.
func NewVM(t *testing.T, r Registries, intercept func(http.ResponseWriter, *http.Request) http.ResponseWriter) VM {
	v := VM{VM: bed.NewVM(t), Registries: r, Repository: "team/" + strings.ToLower(rand.Text())}
	var err error
	v.ACR, err = NewACR(v.Machine.Metadata, r.Authority, r.Tokens)
	bed.Must(t, err)
	proxy := sim.NewProxy(sim.ProxyConfig{
		Authority: r.Authority, Serves: func(*url.URL) bool { return true },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if intercept != nil {
				w = intercept(w, r)
			}
			v.ACR.ServeHTTP(w, r)
		}),
	})
	t.Cleanup(proxy.Close)
	v.network = fmt.Sprintf("proxy: %s\ncaCertificates: [%q]\n", proxy.URL, r.Authority.PEM())
	return v
}

// PushLayers adds an image to the machine's repository, and returns its digest.
func (v VM) PushLayers(tag string, layers ...v1.Layer) string {
	return v.Push(v.T, v.Repository+":"+tag, Image(v.T, runtime.GOARCH, layers...))
}

// Settings fills in ACR and PLAIN, the repository's two names, and gives the login for the second.
func (v VM) Settings(steps string) bed.Settings {
	return bed.Settings{
		Public:    v.network + "steps:" + v.Names(steps),
		Protected: fmt.Sprintf("registries: {%q: {username: %s, password: %s}}", v.Host, User, v.Password),
	}
}

// Names replaces ACR and PLAIN with the repository's two names.
func (v VM) Names(text string) string {
	return strings.NewReplacer("ACR", ACRHost+"/"+v.Repository, "PLAIN", v.Host+"/"+v.Repository).Replace(text)
}

// WantFile checks the content of a file on the machine.
func (v VM) WantFile(path, content string) {
	v.T.Helper()
	if got, err := os.ReadFile(v.Machine.Path(path)); err != nil || string(got) != content {
		v.T.Fatalf("%s holds %.40q (%v), want %.40q", path, got, err, content)
	}
}

// BlobRequests lists the requests that reached the storage behind ACR.
func (v VM) BlobRequests() []ACRRequest {
	return slices.DeleteFunc(v.ACR.Requests(), func(r ACRRequest) bool { return r.Host != ACRStorage })
}

// StoredLayers lists what is left of downloads.
func (v VM) StoredLayers() []string {
	return slices.DeleteFunc(bed.FilesUnder(v.T, v.Machine.Path("var/lib/afterboot")), func(path string) bool { return !strings.Contains(path, "/layers/") })
}

// Extracting is a step that takes two programs out of an image.
func Extracting(image string) string {
	return fmt.Sprintf(` [{name: kubelet, pull: {image: %q, extract: {/kubelet: /usr/bin/kubelet, /kubectl: /usr/bin/kubectl}}}]`, image)
}

// InstallOld runs that step for the first time.
func (v VM) InstallOld() {
	v.PushLayers("old", Layer(v.T, "kubelet=old", "kubectl=old"))
	bed.WantSuccess(v.T, v.Deploy(v.Settings(Extracting("PLAIN:old"))))
}

// WantOld checks that the programs are as InstallOld left them.
func (v VM) WantOld() {
	v.T.Helper()
	v.WantFile("usr/bin/kubelet", "old")
	v.WantFile("usr/bin/kubectl", "old")
	if files := bed.FilesUnder(v.T, v.Machine.Path("usr/bin")); !slices.Equal(files, []string{".", "afterboot", "kubectl", "kubelet"}) {
		v.T.Fatalf("want nothing beside the programs, got %q", files)
	}
}
