//go:build integration

package bed

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/sim"
)

// BlobStore is simulated storage, which unlike Azurite can refuse an identity.
type BlobStore struct {
	*sim.Storage
	t   *testing.T
	Dir string
	URL string // of the container
	// Settings are the public keys that make the store known to the handler.
	Settings string
}

// NewBlobStore needs metadata only if it is to get tokens.
func NewBlobStore(t *testing.T, metadata *sim.Metadata) BlobStore {
	dir := t.TempDir()
	Must(t, os.Mkdir(filepath.Join(dir, "scripts"), 0o755))
	storage := sim.NewStorage(os.DirFS(dir), metadata)
	origin, authority := ServeHTTPS(t, storage)
	return BlobStore{Storage: storage, t: t, Dir: dir, URL: origin + "/scripts/", Settings: StorageSettings(origin, authority)}
}

// PutJob writes the blob job.sh and returns its URL.
func (b BlobStore) PutJob(script string) string {
	Must(b.t, os.WriteFile(filepath.Join(b.Dir, "scripts", "job.sh"), []byte(script), 0o644))
	return b.URL + "job.sh"
}

// StorageSettings returns the public keys that make a server count as Azure Storage.
func StorageSettings(origin string, authority *sim.Authority) string {
	return fmt.Sprintf("storageEndpoints: [%q]\ncaCertificates: [%q]\n", origin, authority.PEM())
}

// Put writes a blob and returns its SHA-256.
func (b BlobStore) Put(name string, content []byte) string {
	Must(b.t, os.WriteFile(filepath.Join(b.Dir, "scripts", name), content, 0o644))
	return fmt.Sprintf("%x", sha256.Sum256(content))
}

// PutNamed writes a blob and returns its URL.
func (b BlobStore) PutNamed(name, content string) string {
	Must(b.t, os.WriteFile(filepath.Join(b.Dir, "scripts", name), []byte(content), 0o644))
	return b.URL + name
}

// Steps returns settings in which URL/ stands for the container.
func (b BlobStore) Steps(list string) Settings {
	return Settings{Public: b.Settings + "steps: " + strings.ReplaceAll(list, "URL/", b.URL)}
}
