package manifest_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

// pack zips a checkout whose HandlerManifest.json has the first text replaced by the second.
func mustPack(t *testing.T) []byte {
	t.Helper()
	zipped, err := contoso().Zip(os.DirFS(".."), fstest.MapFS{"afterboot-linux-amd64": {Data: []byte{1}}, "afterboot-linux-arm64": {Data: []byte{2}}})
	if err != nil {
		t.Fatal(err)
	}
	return zipped
}

func TestThePackageHasTheAgentsLayoutAndIsAlwaysTheSame(t *testing.T) {
	zipped := mustPack(t)
	archive, err := zip.NewReader(bytes.NewReader(zipped), int64(len(zipped)))
	if err != nil || !bytes.Equal(zipped, mustPack(t)) {
		t.Fatalf("two packages differ, or: %v", err)
	}
	var names []string
	for _, file := range archive.File {
		names = append(names, file.Name)
	}
	if got := strings.Join(names, " "); got != "HandlerManifest.json LICENSE bin/afterboot bin/afterboot-amd64 bin/afterboot-arm64" {
		t.Errorf("got %s", got)
	}
}

func TestThePackageRecordsNeitherTheTimeNorTheUmaskOfItsBuild(t *testing.T) {
	zipped := mustPack(t)
	archive, err := zip.NewReader(bytes.NewReader(zipped), int64(len(zipped)))
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range archive.File {
		want := "-rw-r--r-- 2000-01-01T00:00:00Z"
		if strings.HasPrefix(file.Name, "bin/") {
			want = "-rwxr-xr-x 2000-01-01T00:00:00Z"
		}
		if got := file.Mode().String() + " " + file.Modified.Format(time.RFC3339); got != want {
			t.Errorf("%s is %s, want %s", file.Name, got, want)
		}
	}
}

func TestTheManifestNamesTheFiveCommandsAndHasRealBooleans(t *testing.T) {
	text, err := os.ReadFile("../HandlerManifest.json")
	var entries []struct{ HandlerManifest map[string]any }
	if err := errors.Join(err, json.Unmarshal(text, &entries)); err != nil || len(entries) != 1 {
		t.Fatalf("want a list of one entry, got %d and %v", len(entries), err)
	}
	handler := entries[0].HandlerManifest
	for _, name := range []string{"install", "enable", "disable", "update", "uninstall"} {
		if got := handler[name+"Command"]; got != "bin/afterboot "+name {
			t.Errorf("%sCommand is %q", name, got)
		}
	}
	for _, flag := range []string{"continueOnUpdateFailure", "rebootAfterInstall", "reportHeartbeat"} {
		if _, isBoolean := handler[flag].(bool); !isBoolean { // agent 2.7 reads the string "false" as true
			t.Errorf("%s is %#v", flag, handler[flag])
		}
	}
}
