package origin_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/origin"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

type linuxMachine struct{ host.Machine }

func (linuxMachine) OS() settings.OS { return settings.Linux }

// If this changed, an upgrade would look like new settings, and repeat every Custom Script command.
func TestContentIsPinnedAndIgnoresLayout(t *testing.T) {
	path := filepath.Join(t.TempDir(), "3.settings")
	for _, public := range []string{`{"timestamp":1,"commandToExecute":"a && b"}`, `{ "commandToExecute": "a \u0026\u0026 b", "timestamp": 1 }`} {
		if err := os.WriteFile(path, []byte(`{"runtimeSettings":[{"handlerSettings":{"publicSettings":`+public+`}}]}`), 0o600); err != nil {
			t.Fatal(err)
		}
		opened, err := origin.Origins{Machine: linuxMachine{}}.Read(t.Context(), request.Request{Agent: &request.Agent{Sequence: 3, SettingsFile: path}})
		if err != nil {
			t.Fatal(err)
		}
		if want := "3\n" + `{"commandToExecute":"a && b","timestamp":1}` + "\n"; opened.Content != want {
			t.Errorf("got %q, want %q", opened.Content, want)
		}
	}
}

func TestSettingsThatCouldNotBeReadAgainAreRefused(t *testing.T) {
	if _, err := origin.NewFiles("settings.json", os.DevNull); !failure.Has(err, failure.SettingsUnreadable) {
		t.Errorf("got %v", err)
	}
}
