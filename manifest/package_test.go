package manifest_test

import (
	"archive/zip"
	"bytes"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

// pack zips a checkout whose HandlerManifest.json has the first text replaced by the second.
func pack(t *testing.T, replacements ...string) ([]byte, error) {
	t.Helper()
	text, err := os.ReadFile("../HandlerManifest.json")
	if err != nil {
		t.Fatal(err)
	}
	checkout := fstest.MapFS{
		"HandlerManifest.json": {Data: []byte(strings.NewReplacer(replacements...).Replace(string(text)))},
		"LICENSE":              {Data: []byte("MIT")},
	}
	return contoso().Zip(checkout, fstest.MapFS{"afterboot-linux-amd64": {Data: []byte{1}}, "afterboot-linux-arm64": {Data: []byte{2}}})
}

func mustPack(t *testing.T) []byte {
	t.Helper()
	zipped, err := pack(t)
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

func TestAManifestThatTheAgentWouldMisreadIsRefused(t *testing.T) {
	for good, bad := range map[string]string{`"reportHeartbeat": false`: `"reportHeartbeat": "false"`, "afterboot enable": "afterboot start"} {
		if _, err := pack(t, good, bad); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}
