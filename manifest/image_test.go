package manifest_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func untar(t *testing.T, content io.Reader) map[string]string {
	t.Helper()
	files := map[string]string{}
	for archive := tar.NewReader(content); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		text, err := io.ReadAll(archive)
		check(t, err)
		files[header.Name] = string(text)
	}
}

func TestTheImageHasOnlyTheBinaryOfEachArchitecture(t *testing.T) {
	archive, err := contoso().Image(fstest.MapFS{"afterboot-linux-amd64": {Data: []byte("for amd64")}, "afterboot-linux-arm64": {Data: []byte("for arm64")}})
	check(t, err)
	dir := t.TempDir()
	check(t, os.MkdirAll(filepath.Join(dir, "blobs/sha256"), 0o700))
	for name, content := range untar(t, bytes.NewReader(archive)) {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	top, err := layout.ImageIndexFromPath(dir)
	check(t, err)
	check(t, validate.Index(top))
	tags, err := top.IndexManifest()
	check(t, err)
	index, err := top.ImageIndex(tags.Manifests[0].Digest)
	check(t, err)
	platforms, err := index.IndexManifest()
	check(t, err)

	got := map[string]map[string]string{}
	for _, entry := range platforms.Manifests {
		image, err := index.Image(entry.Digest)
		check(t, err)
		got[entry.Platform.String()] = untar(t, mutate.Extract(image))
	}
	want := map[string]map[string]string{"linux/amd64": {"afterboot": "for amd64"}, "linux/arm64": {"afterboot": "for arm64"}}
	if d := cmp.Diff(want, got); d != "" {
		t.Error(d)
	}
}

func TestTheChartGetsAVersionThatHelmTakes(t *testing.T) {
	for version, want := range map[string]string{"1.2.3": "1.2.3", "1.2.3-rc1": "1.2.3-rc1", "1.2.3.4": "0.0.0+1-2-3-4"} {
		e := contoso()
		e.Version = version
		packed, err := e.Chart(os.DirFS("../charts"))
		check(t, err)
		archive, err := gzip.NewReader(bytes.NewReader(packed))
		check(t, err)
		if got := untar(t, archive)["afterboot/Chart.yaml"]; !strings.HasSuffix(got, "\nversion: "+want+"\nappVersion: \""+version+"\"\n") {
			t.Errorf("for %s:\n%s", version, got)
		}
	}
}
