package pull

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/fetch/trust"
	"github.com/afterboot/afterboot/internal/registry"
)

// writeArchive writes an image as an OCI layout, which containerd reads and which keeps its digests,
// together with the manifest.json that Docker and Podman read.
func writeArchive(w io.Writer, name trust.Image, image *registry.Image, layers string) error {
	// Docker and Podman keep no digest from an archive, and prune an image that has no tag.
	tagged := name.Name() + ":" + cmp.Or(name.Tag, strings.Replace(name.Digest, ":", "-", 1))
	root, manifest := image.Root().Descriptor(), image.Manifest.Descriptor()
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{
		named(root, tagged), named(root, name.Name()+"@"+root.Digest.String()),
	}}
	documents := []registry.Document{image.Manifest, image.Config}
	if image.Index != nil {
		index.Manifests = append(index.Manifests, named(manifest, name.Name()+"@"+manifest.Digest.String()))
		documents = append(documents, *image.Index)
	}
	type dockerManifest struct {
		Config           string
		RepoTags, Layers []string
	}
	docker := dockerManifest{Config: blobName(image.Config.Descriptor()), RepoTags: []string{tagged}, Layers: []string{}}
	for _, layer := range image.Layers {
		docker.Layers = append(docker.Layers, blobName(layer))
	}
	indexJSON, indexErr := json.Marshal(index)
	dockerJSON, dockerErr := json.Marshal([]dockerManifest{docker})

	archive := &archiveWriter{tar: tar.NewWriter(w), err: errors.Join(indexErr, dockerErr)}
	archive.addBytes("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`))
	archive.addBytes("index.json", indexJSON)
	archive.addBytes("manifest.json", dockerJSON)
	for _, document := range documents {
		archive.addBytes(blobName(document.Descriptor()), document.Content)
	}
	for i, layer := range image.Layers {
		if !slices.Contains(docker.Layers[:i], blobName(layer)) {
			archive.addFile(blobName(layer), layer.Size, fetch.LayerPath(layers, layer.Digest.Hex))
		}
	}
	if archive.err != nil {
		return archive.err
	}
	return archive.tar.Close()
}

// named gives containerd one name for an image. The kubelet finds an image by a digest only if that is among its names.
func named(d v1.Descriptor, name string) v1.Descriptor {
	d.Annotations = map[string]string{"io.containerd.image.name": name}
	return d
}

func blobName(d v1.Descriptor) string { return "blobs/sha256/" + d.Digest.Hex }

// archiveWriter stops at its first error.
type archiveWriter struct {
	tar *tar.Writer
	err error
}

func (w *archiveWriter) begin(name string, size int64) bool {
	if w.err == nil {
		w.err = w.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o444})
	}
	return w.err == nil
}

func (w *archiveWriter) addBytes(name string, content []byte) {
	if w.begin(name, int64(len(content))) {
		_, w.err = w.tar.Write(content)
	}
}

func (w *archiveWriter) addFile(name string, size int64, path string) {
	if !w.begin(name, size) {
		return
	}
	var file *os.File
	if file, w.err = os.Open(path); w.err == nil {
		defer file.Close()
		_, w.err = io.Copy(w.tar, file)
	}
}
