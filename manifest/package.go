// Package manifest builds a release: the zips that the guest agents install, the templates that publish them,
// and the image and the chart for Kubernetes.
package manifest

import (
	"archive/zip"
	"bytes"
	_ "embed"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"
)

//go:embed launcher.sh
var launcher []byte

// launcherPath is what the manifest's commands start. The binaries lie beside it.
const launcherPath = "bin/afterboot"

// builtAt stands in for the time of a build, which would make each one differ.
var builtAt = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Zip returns the package that the Linux guest agent installs. It takes HandlerManifest.json and LICENSE from
// a checkout, and the binaries from a release folder. The same content always gives the same bytes.
func (e Extension) Zip(checkout, release fs.FS) ([]byte, error) {
	manifest, manifestErr := fs.ReadFile(checkout, "HandlerManifest.json")
	license, licenseErr := fs.ReadFile(checkout, "LICENSE")
	if err := errors.Join(manifestErr, licenseErr); err != nil {
		return nil, err
	}
	files := map[string][]byte{"HandlerManifest.json": manifest, "LICENSE": license, launcherPath: launcher}
	for _, arch := range e.Arches {
		binary, err := fs.ReadFile(release, "afterboot-linux-"+arch)
		if err != nil {
			return nil, err
		}
		files[launcherPath+"-"+arch] = binary
	}
	return zipOf(files)
}

func zipOf(files map[string][]byte) ([]byte, error) {
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: builtAt}
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(name, launcherPath) {
			mode = 0o755
		}
		header.SetMode(mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := entry.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return zipped.Bytes(), err
}
