package fetch

import (
	"context"
	"net/http"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings"
)

// Registry reads from container registries. Each method is one try, whose error is a *retry.Obstacle or else final.
type Registry interface {
	// Files lists the layers of an artifact.
	Files(ctx context.Context, artifact trust.Image) ([]Layer, error)
	// Blob asks for a layer, or for a range of its bytes. The answer is 200 or 206, and is not verified.
	Blob(ctx context.Context, image trust.Image, sha256, byteRange string) (*http.Response, error)
}

// Layer is a part of an image, or one file of an artifact. It is stored as JSON.
type Layer struct {
	Title  string `json:"title,omitempty"`
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	// Folder says that it is an archive of a folder that was pushed as such.
	Folder bool `json:"folder,omitempty"`
}

// LayerPath returns where EnsureLayers puts a layer.
func LayerPath(dir, sha256 string) string { return filepath.Join(dir, contentName(sha256)) }

// EnsureLayers makes dir hold an image's layers, verified. That folder is a cache of its own, which the caller prunes.
func (f *Fetcher) EnsureLayers(ctx context.Context, image trust.Image, layers []Layer, dir string, report func(Progress)) error {
	config := f.config
	config.CacheDir = dir
	own := New(config)
	before := make([]int64, len(layers)+1) // for each layer, the size of those before it
	for i, layer := range layers {
		before[i+1] = before[i] + layer.Size
	}
	return asIfInTurn(ctx, len(layers), report, func(ctx context.Context, i int, report func(Progress)) error {
		layer := layers[i]
		file := settings.File{URI: "oci://" + image.String(), Name: "the layer sha256:" + layer.SHA256, SHA256: layer.SHA256}
		t, err := own.newTransfer(file, func(p Progress) {
			report(Progress{Name: image.String(), Done: before[i] + p.Done, Total: before[len(layers)], Obstacle: p.Obstacle})
		})
		if err != nil {
			return err
		}
		t.rank = i
		t.limit = layer.Size
		t.isOfImage = true
		return own.ensure(ctx, t, layer.SHA256)
	})
}

// layerSource is one layer in a registry.
type layerSource struct {
	registry Registry
	image    trust.Image
	sha256   string
}

func (l layerSource) open(ctx context.Context, r request) (*stream, error) {
	resp, err := l.registry.Blob(ctx, l.image, l.sha256, r.byteRange())
	if err != nil {
		return nil, err
	}
	s, err := streamOf(resp, r)
	if err != nil {
		return nil, err
	}
	s.ranges = s.total > 0 // registries serve them, whether or not they say so
	s.etag = l.sha256      // a digest is the strongest of ETags
	return s, nil
}
