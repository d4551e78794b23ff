// Package manifest builds a release: the zip that the guest agent installs, the templates that
// publish it, and the checksums.
package manifest

import (
	"archive/zip"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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

// Package is the content of an extension package.
type Package struct {
	// Manifest is HandlerManifest.json.
	Manifest []byte
	License  []byte
	// Binaries has a static binary for each GOARCH.
	Binaries map[string][]byte
}

// WriteZip writes the package. The same content always gives the same bytes.
func (p Package) WriteZip(w io.Writer) error {
	if err := check(p.Manifest); err != nil {
		return fmt.Errorf("cannot use HandlerManifest.json: %w", err)
	}
	files := map[string][]byte{"HandlerManifest.json": p.Manifest, "LICENSE": p.License, launcherPath: launcher}
	for arch, binary := range p.Binaries {
		files[launcherPath+"-"+arch] = binary
	}
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(name, launcherPath) {
			mode = 0o755
		}
		header.SetMode(mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(files[name]); err != nil {
			return err
		}
	}
	return archive.Close()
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
