package handler

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/runner"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestABrokenEnvironmentIsExplained(t *testing.T) {
	for content, want := range map[string]string{`[{`: "unexpected end", `[]`: "0 entries", `[{"handlerEnvironment":{}}]`: "lacks logFolder"} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, environmentFile), []byte(content), 0o600))
		if _, err := LoadEnvironment(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", content, err)
		}
	}
}

func TestTheSequenceIsTheAgentsOrTheLatestWrittenNotTheHighest(t *testing.T) {
	env := Environment{ConfigFolder: t.TempDir()}
	for age, name := range []string{"other.7.settings", "0.settings", "9.settings"} {
		path, when := filepath.Join(env.ConfigFolder, name), time.Now().Add(-time.Duration(age)*time.Hour)
		must(t, os.WriteFile(path, nil, 0o600))
		must(t, os.Chtimes(path, when, when))
	}
	for variable, want := range map[string]int{"": 0, "4": 4} {
		if got, err := env.Sequence(host.Env{"ConfigSequenceNumber=" + variable}.Get); got != want || err != nil {
			t.Errorf("with %q: got %d, %v", variable, got, err)
		}
	}
	if _, err := env.Sequence(host.Env{"ConfigSequenceNumber=../x"}.Get); err == nil {
		t.Error("a path passed for a number")
	}
}

func TestMrseqIsABareNumber(t *testing.T) {
	env := Environment{Dir: t.TempDir()}
	must(t, env.SetMostRecentSequence(12))
	if text, err := os.ReadFile(filepath.Join(env.Dir, "mrseq")); string(text) != "12" {
		t.Errorf("got %q: %v", text, err)
	}
}

func TestEventsAreWholeSmallAndUnsigned(t *testing.T) {
	folder, path := t.TempDir(), filepath.Join(t.TempDir(), "handler.log")
	log, closeLog := openLog(path, folder, "1.2.3", 4)
	log.Info("only for the log")
	log.WithField(runner.EventField, "Enable").Error("GET /a?sig=0123456789abcdefghij " + strings.Repeat("<", 5000))
	closeLog()

	files, _ := filepath.Glob(filepath.Join(folder, "*"))
	if len(files) != 1 || !strings.HasSuffix(files[0], ".json") {
		t.Fatalf("events: %v", files)
	}
	data, _ := os.ReadFile(files[0])
	var event map[string]string
	must(t, json.Unmarshal(data, &event))
	if len(event) != 8 || event["EventLevel"] != "Error" || event["OperationId"] != "4" || len(data) > 6<<10 {
		t.Errorf("%d bytes: %v", len(data), event)
	}
	if logged, _ := os.ReadFile(path); strings.Contains(string(logged)+string(data), "0123456789abc") || !strings.Contains(string(logged), "only for the log") {
		t.Errorf("logged %s", logged)
	}
}

func TestTheLogIsCapped(t *testing.T) {
	path := filepath.Join(t.TempDir(), "handler.log")
	log, closeLog := openLog(path, "", "1", 0)
	defer closeLog()
	for range maxLogMiB + 1 {
		log.Info(strings.Repeat("x", 1<<20))
	}
	if info, err := os.Stat(path); err != nil || info.Size() > maxLogMiB<<20 {
		t.Errorf("%v, %v", info, err)
	}
}
