package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
)

// maxDocument bounds a manifest or a configuration, which are held in memory. Registries take no larger manifest.
const maxDocument = 4 << 20

var accepted = strings.Join([]string{
	string(types.OCIImageIndex), string(types.DockerManifestList), string(types.OCIManifestSchema1), string(types.DockerManifestSchema2),
}, ", ")

// Document is a manifest, an index or a configuration, byte for byte.
type Document struct {
	MediaType types.MediaType `json:"mediaType"`
	Content   []byte          `json:"content"`
}

// Descriptor returns the document's type, size and digest.
func (d Document) Descriptor() v1.Descriptor {
	digest, size, _ := v1.SHA256(bytes.NewReader(d.Content)) // memory can always be read
	return v1.Descriptor{MediaType: d.MediaType, Size: size, Digest: digest}
}

// manifest asks for a digest in the image's repository, or without one for its tag.
func (c *Client) manifest(ctx context.Context, image trust.Image, digest string) (Document, error) {
	document, err := c.document(ctx, image, "manifests/"+cmp.Or(digest, image.Tag), http.Header{"Accept": {accepted}}, digest)
	// The digest covers what the document says that it is, and not what the server says.
	var declared struct{ MediaType types.MediaType }
	if json.Unmarshal(document.Content, &declared) == nil {
		document.MediaType = cmp.Or(declared.MediaType, document.MediaType)
	}
	return document, err
}

func (c *Client) document(ctx context.Context, image trust.Image, path string, header http.Header, digest string) (Document, error) {
	resp, err := c.get(ctx, image, path, header, digest != "")
	if err != nil {
		return Document{}, err
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(io.LimitReader(resp.Body, maxDocument+1))
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	document := Document{types.MediaType(mediaType), content}
	switch got := document.Descriptor().Digest.String(); {
	case err != nil:
		return Document{}, web.Unreachable(failure.DownloadFailed, "pull "+image.String()+": the download broke off", err)
	case len(content) > maxDocument:
		return Document{}, invalid(image, "its manifest or configuration is larger than 4 MiB")
	case digest != "" && got != digest:
		return Document{}, invalid(image, "what the registry sent for "+digest+" has the digest "+got)
	}
	return document, nil
}

func invalid(image trust.Image, why string) error {
	return failure.New(failure.ImageInvalid, pushAgain, "cannot pull %s: %s", image, why)
}

// Image is all of an image but its layers' content. It is stored as JSON.
type Image struct {
	// Index is nil unless the name stands for several platforms, of which Manifest is one.
	Index    *Document       `json:"index,omitempty"`
	Manifest Document        `json:"manifest"`
	Config   Document        `json:"config"`
	Layers   []v1.Descriptor `json:"layers"`
}

// Root returns the document that the name stands for.
func (i Image) Root() Document { return *cmp.Or(i.Index, &i.Manifest) }

// Digest returns the digest that the name stands for, as the registry and `docker pull` show it.
func (i Image) Digest() string { return i.Root().Descriptor().Digest.String() }

// IsForWindows reports whether its configuration says so.
func (i Image) IsForWindows() bool {
	var built v1.Platform
	return json.Unmarshal(i.Config.Content, &built) == nil && built.OS == "windows" && built.Architecture != ""
}

// DistinctLayers returns the layers without repeats.
func (i Image) DistinctLayers() (layers []fetch.Layer) {
	for _, described := range i.Layers {
		layer := fetch.Layer{SHA256: described.Digest.Hex, Size: described.Size}
		if len(described.URLs) > 0 {
			layer.Foreign = described.URLs[0]
		}
		if !slices.ContainsFunc(layers, func(other fetch.Layer) bool { return other.SHA256 == layer.SHA256 && other.Size == layer.Size }) {
			layers = append(layers, layer)
		}
	}
	return layers
}

// Resolve returns the image for a platform. Known is what the name stood for before, or nil:
// if it still does, that takes one request.
func (c *Client) Resolve(ctx context.Context, name trust.Image, platform v1.Platform, known *Image, blocked func(*failure.Error)) (image *Image, err error) {
	err = retry.Loop{Once: c.config.Once, Blocked: blocked, Pause: c.pause}.Run(ctx, func() error {
		root, err := c.manifest(ctx, name, name.Digest)
		if err == nil && known != nil && bytes.Equal(known.Root().Content, root.Content) {
			image = known
		} else if err == nil {
			image, err = c.descend(ctx, name, platform, root)
		}
		return err
	})
	return image, err
}

func (c *Client) descend(ctx context.Context, name trust.Image, platform v1.Platform, root Document) (*Image, error) {
	image := &Image{Manifest: root}
	if root.MediaType.IsIndex() {
		image.Index = &root
		var err error
		if image.Manifest, err = c.manifestFor(ctx, name, root, platform); err != nil {
			return nil, err
		}
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(image.Manifest.Content))
	if err != nil || !image.Manifest.MediaType.IsImage() || !manifest.Config.MediaType.IsConfig() {
		return nil, failure.New(failure.ImageInvalid, "Name an OCI or Docker schema 2 image. An artifact goes in a step's files, as oci://.",
			"cannot pull %s: it is not a container image", name)
	}
	image.Layers = manifest.Layers
	if slices.ContainsFunc(append(manifest.Layers, manifest.Config), isMalformed) {
		return nil, invalid(name, "its manifest lists a part without a size or a sha256 digest")
	}
	digest := manifest.Config.Digest.String()
	if image.Config, err = c.document(ctx, name, "blobs/"+digest, http.Header{}, digest); err != nil {
		return nil, err
	}
	image.Config.MediaType = manifest.Config.MediaType
	var built v1.Platform
	if json.Unmarshal(image.Config.Content, &built) != nil {
		return nil, invalid(name, "its configuration is not JSON")
	}
	if built.Architecture != "" && (built.Architecture != platform.Architecture || built.OS != platform.OS) {
		return nil, noPlatform(name, platform, []string{built.String()})
	}
	return image, nil
}

func isMalformed(d v1.Descriptor) bool { return d.Digest.Algorithm != "sha256" || d.Size < 0 }

// manifestFor returns the manifest of an index that suits the platform best.
func (c *Client) manifestFor(ctx context.Context, name trust.Image, document Document, platform v1.Platform) (Document, error) {
	index, err := v1.ParseIndexManifest(bytes.NewReader(document.Content))
	if err != nil {
		return Document{}, invalid(name, "its index is malformed")
	}
	if entry, found := choose(index.Manifests, platform); found {
		return c.manifest(ctx, name, entry.Digest.String())
	}
	var others []string
	for _, entry := range index.Manifests {
		if p := entry.Platform; p != nil && p.OS != "unknown" { // as attestations are marked
			others = append(others, p.String())
		}
	}
	return Document{}, noPlatform(name, platform, others)
}

func noPlatform(name trust.Image, platform v1.Platform, others []string) error {
	return failure.New(failure.PlatformMissing, "Build and push the image for "+platform.String()+" as well.",
		"cannot pull %s: this machine is %s, and the image is for %.500s", name, platform, failure.Quote(cmp.Or(strings.Join(others, ", "), "no platform")))
}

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
