package manifest_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"testing"
	"testing/fstest"

	"github.com/afterboot/afterboot/manifest"
)

func TestTheWindowsManifestNamesAScriptInThePackageForEachCommand(t *testing.T) {
	release := fstest.MapFS{"afterboot-windows-amd64.exe": {Data: []byte("MZ")}}
	zipped, err := manifest.WindowsZip(os.DirFS(".."), release)
	again, errAgain := manifest.WindowsZip(os.DirFS(".."), release)
	if err := errors.Join(err, errAgain); err != nil || !bytes.Equal(zipped, again) {
		t.Fatalf("two packages differ, or: %v", err)
	}
	archive, err := zip.NewReader(bytes.NewReader(zipped), int64(len(zipped)))
	if err != nil {
		t.Fatal(err)
	}
	read := func(name string) []byte {
		content, err := fs.ReadFile(archive, name)
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	var entries [1]struct{ HandlerManifest map[string]string } // its booleans are strings too
	if err := json.Unmarshal(read("HandlerManifest.json"), &entries); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"install", "enable", "disable", "update", "uninstall"} {
		want := "@echo off\r\n" + `"%~dp0bin\afterboot.exe" ` + command + "\r\nexit /b %ERRORLEVEL%\r\n"
		if got := string(read(entries[0].HandlerManifest[command+"Command"])); got != want {
			t.Errorf("%s runs %q", command, got)
		}
	}
	if got := string(read("bin/afterboot.exe")); got != "MZ" {
		t.Errorf("the program is %q", got)
	}
}
