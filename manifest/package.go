// Package manifest builds a release: the zip that the guest agent installs, the templates that
// publish it, and the checksums.
package manifest

import (
	"archive/zip"
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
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

// Zip returns the package that the guest agent installs. It takes HandlerManifest.json and LICENSE from
// a checkout, and the binaries from a release folder. The same content always gives the same bytes.
func (e Extension) Zip(checkout, release fs.FS) ([]byte, error) {
	manifest, manifestErr := fs.ReadFile(checkout, "HandlerManifest.json")
	license, licenseErr := fs.ReadFile(checkout, "LICENSE")
	if err := errors.Join(manifestErr, licenseErr); err != nil {
		return nil, err
	}
	if err := check(manifest); err != nil {
		return nil, fmt.Errorf("cannot use HandlerManifest.json: %w", err)
	}
	files := map[string][]byte{"HandlerManifest.json": manifest, "LICENSE": license, launcherPath: launcher}
	for _, arch := range e.Arches {
		binary, err := fs.ReadFile(release, "afterboot-linux-"+arch)
		if err != nil {
			return nil, err
		}
		files[launcherPath+"-"+arch] = binary
	}
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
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

// check makes sure that the guest agent would find its five commands, and real
// booleans: agent 2.7 reads the string "false" as true.
func check(manifest []byte) error {
	var entries []struct{ HandlerManifest map[string]any }
	if err := json.Unmarshal(manifest, &entries); err != nil {
		return err
	}
	if len(entries) != 1 {
		return errors.New("it must be a list of one entry")
	}
	handler := entries[0].HandlerManifest
	for _, name := range []string{"install", "enable", "disable", "update", "uninstall"} {
		if command, want := handler[name+"Command"], launcherPath+" "+name; command != want {
			return fmt.Errorf("%sCommand is %q, not %q", name, command, want)
		}
	}
	for _, flag := range []string{"continueOnUpdateFailure", "reportHeartbeat"} {
		if _, isBoolean := handler[flag].(bool); !isBoolean {
			return fmt.Errorf("%s must be true or false, without quotes", flag)
		}
	}
	return nil
}
