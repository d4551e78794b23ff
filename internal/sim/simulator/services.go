//go:build linux

package simulator

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/afterboot/afterboot/internal/reference"
	"github.com/afterboot/afterboot/internal/sim"
)

func isVault(origin *url.URL) bool {
	_, err := reference.Parse("https://" + origin.Host + "/secrets/any")
	return err == nil
}

// newVault returns a vault with a secret for each file in dir, which may be "".
// The files are read at each request, so that a person can rotate a secret.
func newVault(dir string, metadata *sim.Metadata, story *narrator) (http.Handler, error) {
	vault := sim.NewVault(metadata)
	vault.Observe(func(r sim.VaultRequest) {
		answer := http.StatusText(r.Status)
		if r.Status == http.StatusNotFound {
			answer += "; put a file with the secret's name into the folder that --vault names"
		}
		story.tell("vault", fmt.Sprintf("GET %s: %s", strings.TrimSuffix(r.Path, "/"), answer))
	})
	if dir == "" {
		return vault, nil
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = loadSecrets(vault, dir) // if the folder has gone, the last values stand
		vault.ServeHTTP(w, r)
	}), loadSecrets(vault, dir)
}

func loadSecrets(vault *sim.Vault, dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if value, err := os.ReadFile(filepath.Join(dir, entry.Name())); err == nil {
			vault.Set(entry.Name(), strings.TrimSuffix(string(value), "\n"))
		}
	}
	return err
}

// route gives each request to its stand-in. An upload is taken and dropped, since its log is on the machine too.
func route(storage *sim.Storage, vault http.Handler, story *narrator) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case isVault(&url.URL{Host: r.Host}):
			// One file stands for every version.
			r.URL.Path = strings.Join(strings.SplitN(r.URL.Path+"//", "/", 4)[:3], "/")
			vault.ServeHTTP(w, r)
		case r.Method == http.MethodPut:
			size, _ := io.Copy(io.Discard, r.Body) // the client knows if it was cut off
			story.tell("storage", fmt.Sprintf("PUT %s: %s", r.URL.Path, humanize.IBytes(uint64(size))))
			w.WriteHeader(http.StatusCreated)
		default:
			storage.ServeHTTP(w, r)
		}
	}
}
