package pull

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/registry"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/internal/trust"
)

// probeInterval does not grow: the runtime is on this machine, and a node may be waiting.
const probeInterval = 500 * time.Millisecond

func (a *Action) awaitRuntime(ctx context.Context, progress func(fetch.Progress)) error {
	waiting := fetch.Progress{Activity: fmt.Sprintf("waiting for %s to come up", a.runtime.Kind())}
	progress(waiting)
	for {
		err := a.runtime.Probe(ctx)
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		waiting.Obstacle = failure.New(failure.RuntimeUnavailable, "Start it, or name another runtime in the step.", "%s is not up: %v", a.runtime.Kind(), err)
		progress(waiting)
		retry.Pause(ctx, probeInterval)
	}
}

func (a *Action) load(ctx context.Context, item *item, attempt step.Attempt) error {
	attempt.Describe(fmt.Sprintf("loading %s into %s", item.name, a.runtime.Kind()), nil)
	err := a.runtime.Load(ctx, attempt.Stdout, func(w io.Writer) error {
		return writeArchive(w, item.name, item.image, a.Store.layers(a.Step.Name))
	})
	switch {
	case err == nil:
		fmt.Fprintf(attempt.Stdout, "Loaded %s into %s.\n", item.name, a.runtime.Kind())
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return failure.New(failure.LoadFailed, "Read its output with `afterboot logs "+a.Step.Name+"`, and check its disk space.",
		"%s did not take %s: %v", a.runtime.Kind(), item.name, err)
}

// writeArchive writes an image as an OCI layout, which containerd reads and which keeps its digests,
// together with the manifest.json that Docker and Podman read.
func writeArchive(w io.Writer, name trust.Image, image *registry.Image, layers string) error {
	// Docker and Podman keep no digest from an archive, and prune an image that has no tag.
	tagged := name.Name() + ":" + cmp.Or(name.Tag, strings.Replace(name.Digest, ":", "-", 1))
	root, manifest := image.Root().Descriptor(), image.Manifest.Descriptor()
	documents, target := []registry.Document{image.Manifest, image.Config}, manifest
	// Several entries of an index can suit one Windows. containerd would want them all, and might run another than this.
	if image.Index != nil && !image.IsForWindows() {
		documents, target = append(documents, *image.Index), root
	}
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{
		named(target, tagged), named(target, name.Name()+"@"+root.Digest.String()),
	}}
	if image.Index != nil {
		index.Manifests = append(index.Manifests, named(manifest, name.Name()+"@"+manifest.Digest.String()))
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
	if err := errors.Join(indexErr, dockerErr); err != nil {
		return err
	}
	small := map[string][]byte{"oci-layout": []byte(`{"imageLayoutVersion":"1.0.0"}`), "index.json": indexJSON, "manifest.json": dockerJSON}
	for _, document := range documents {
		small[blobName(document.Descriptor())] = document.Content
	}
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(small)) {
		if err := add(archive, name, int64(len(small[name])), bytes.NewReader(small[name])); err != nil {
			return err
		}
	}
	for _, layer := range image.DistinctLayers() {
		file, err := os.Open(fetch.LayerPath(layers, layer.SHA256))
		if err != nil {
			return err
		}
		if err := errors.Join(add(archive, blobFolder+layer.SHA256, layer.Size, file), file.Close()); err != nil {
			return err
		}
	}
	return archive.Close()
}

func add(archive *tar.Writer, name string, size int64, content io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o444}); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}

// named gives containerd one name for an image. The kubelet finds an image by a digest only if that is among its names.
func named(d v1.Descriptor, name string) v1.Descriptor {
	d.Annotations = map[string]string{"io.containerd.image.name": name}
	return d
}

const blobFolder = "blobs/sha256/"

func blobName(d v1.Descriptor) string { return blobFolder + d.Digest.Hex }
