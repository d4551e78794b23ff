package settings_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func parse(public, protected string) (*settings.Settings, error) {
	return settings.Parse(settings.Sections{Public: []byte(public), Protected: []byte(protected)})
}

func mustParse(t *testing.T, public, protected string) *settings.Settings {
	t.Helper()
	s, err := parse(public, protected)
	if err != nil {
		t.Fatalf("%.200s\n%v", public, err)
	}
	return s
}

// ignorePlaces leaves out how and where settings were written.
var ignorePlaces = cmpopts.IgnoreUnexported(settings.Settings{}, settings.Step{})

func diff(want, got *settings.Settings) string {
	return cmp.Diff(want, got, ignorePlaces)
}

// wantProblems checks that err is exactly these problems, each given by how it starts.
func wantProblems(t *testing.T, err error, want ...string) {
	t.Helper()
	problems, _ := errors.AsType[settings.Problems](err)
	matches := len(problems) == len(want) && (err == nil) == (len(want) == 0)
	for i := 0; matches && i < len(want); i++ {
		matches = strings.HasPrefix(problems[i].String(), want[i])
	}
	if !matches {
		t.Errorf("got:\n%v\nwant:\n%s", err, strings.Join(want, "\n"))
	}
}

func wantFailure(t *testing.T, err error, code failure.Code, cause string) {
	t.Helper()
	got, ok := errors.AsType[*failure.Error](err)
	if !ok || got.Code != code || !strings.Contains(got.Cause, cause) || got.Advice == "" || strings.Contains(got.Cause, "CANARY") {
		t.Errorf("got %#v, want %v with %q", got, code, cause)
	}
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func gzipped(text string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}
