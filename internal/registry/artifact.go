package registry

import (
	"bytes"
	"context"
	"runtime"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/trust"
)

const (
	titleAnnotation  = "org.opencontainers.image.title"
	unpackAnnotation = "io.deis.oras.content.unpack"
)

// Files lists what ORAS has pushed: a manifest whose layers are files. Of an index, they are those for this machine.
// A container image has none.
func (c *Client) Files(ctx context.Context, artifact trust.Image) ([]fetch.Layer, error) {
	document, err := c.manifest(ctx, artifact, artifact.Digest)
	if err == nil && document.MediaType.IsIndex() {
		document, err = c.manifestFor(ctx, artifact, document, v1.Platform{OS: runtime.GOOS, Architecture: runtime.GOARCH})
	}
	if err != nil {
		return nil, err
	}
	return filesOf(artifact, document)
}

func filesOf(artifact trust.Image, document Document) ([]fetch.Layer, error) {
	manifest, err := v1.ParseManifest(bytes.NewReader(document.Content))
	if err != nil || slices.ContainsFunc(manifest.Layers, isMalformed) {
		return nil, failure.New(failure.ImageInvalid, "Push it again with ORAS.", "the manifest of %s is malformed, or has digests other than sha256", artifact)
	}
	var layers []fetch.Layer
	for _, l := range manifest.Layers {
		layers = append(layers, fetch.Layer{
			Title: l.Annotations[titleAnnotation], SHA256: l.Digest.Hex, Size: l.Size, Folder: l.Annotations[unpackAnnotation] == "true",
		})
	}
	// Some registries take no other configuration than an image's, so it takes the lack of titles too to tell one.
	if manifest.Config.MediaType.IsConfig() && !slices.ContainsFunc(layers, func(l fetch.Layer) bool { return l.Title != "" }) {
		return nil, nil
	}
	return layers, nil
}
