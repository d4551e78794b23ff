//go:build integration

package containers

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// Layer returns a gzipped layer. Each entry is "NAME=CONTENT" for a program, or "NAME -> TARGET" for a symbolic link.
func Layer(t testing.TB, entries ...string) v1.Layer {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		name, content, isFile := strings.Cut(entry, "=")
		header := &tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}
		if !isFile {
			header.Typeflag = tar.TypeSymlink
			header.Name, header.Linkname, _ = strings.Cut(entry, " -> ")
		}
		bed.Must(t, w.WriteHeader(header))
		_, err := io.WriteString(w, content)
		bed.Must(t, err)
	}
	bed.Must(t, w.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
	bed.Must(t, err)
	return layer
}

// Image returns an image for Linux on one architecture.
func Image(t testing.TB, architecture string, layers ...v1.Layer) v1.Image {
	t.Helper()
	return imageOf(t, v1.ConfigFile{OS: "linux", Architecture: architecture}, layers)
}

// WindowsImage returns an image for one version of Windows, such as 10.0.20348.1.
func WindowsImage(t testing.TB, version string, layers ...v1.Layer) v1.Image {
	t.Helper()
	return imageOf(t, v1.ConfigFile{OS: "windows", Architecture: "amd64", OSVersion: version}, layers)
}

func imageOf(t testing.TB, config v1.ConfigFile, layers []v1.Layer) v1.Image {
	t.Helper()
	config.RootFS.Type = "layers"
	image, err := mutate.ConfigFile(empty.Image, &config)
	bed.Must(t, err)
	image, err = mutate.AppendLayers(image, layers...)
	bed.Must(t, err)
	return image
}

// Index returns an index of images.
func Index(t testing.TB, images ...v1.Image) v1.ImageIndex {
	t.Helper()
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		config, err := image.ConfigFile()
		bed.Must(t, err)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return index
}
