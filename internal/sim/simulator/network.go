//go:build linux

package simulator

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/afterboot/afterboot/internal/blobdir"
	"github.com/afterboot/afterboot/internal/host/linux"
	"github.com/afterboot/afterboot/internal/sim"
)

// connect puts the stand-ins behind every blob and vault URL that the machine may ask for.
func connect(machine *sim.Machine, config Config, story *narrator) (*sim.Proxy, error) {
	authority, err := sim.NewAuthority()
	if err != nil {
		return nil, err
	}
	bundle := machine.Path("etc/sim-ca-bundle.pem")
	if err := os.WriteFile(bundle, append(authority.PEM(), systemRoots()...), 0o644); err != nil {
		return nil, fmt.Errorf("cannot write the CA bundle: %w", err)
	}

	blobs := blobFolder(config.Blobs)
	storage := sim.NewStorage(blobdir.Folder(blobs), machine.Metadata)
	storage.AllowAnonymous(true) // the settings do not say which containers are public
	storage.Observe(func(r sim.BlobRequest) { story.blob(r, blobs) })
	machine.Metadata.Observe(story.token)
	vault, err := newVault(config.Vault, machine.Metadata, story)
	if err != nil {
		return nil, fmt.Errorf("cannot read --vault: %w", err)
	}

	proxy := sim.NewProxy(sim.ProxyConfig{
		Authority: authority, Handler: route(storage, vault, story), Upstream: http.ProxyFromEnvironment,
		Serves: func(origin *url.URL) bool { return isVault(origin) || config.servesBlobsAt(origin) },
	})
	// curl reads either spelling, wget only the second.
	machine.Env = append(machine.Env, "HTTPS_PROXY="+proxy.URL, "https_proxy="+proxy.URL, "SSL_CERT_FILE="+bundle)
	return proxy, nil
}

func (c Config) servesBlobsAt(origin *url.URL) bool {
	return slices.ContainsFunc(c.Goals, func(g Goal) bool { return g.settings.Trust().IsBlob(origin) })
}

// systemRoots is what scripts would trust anyway, and SSL_CERT_FILE would otherwise hide.
func systemRoots() []byte {
	if roots, err := os.ReadFile(os.Getenv("SSL_CERT_FILE")); err == nil {
		return roots
	}
	return linux.New(nil).Authorities()
}

// blobFolder is what --blobs names.
type blobFolder string

// hint says how to make a missing blob appear.
func (b blobFolder) hint(path string) string {
	if b == "" {
		return "give the folder that holds it with --blobs"
	}
	return "there is no " + filepath.Join(string(b), path)
}
