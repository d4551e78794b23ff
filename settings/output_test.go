package settings_test

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/settings"
)

func TestALabelIsAnyTextUpToItsLimitBesideAnyWork(t *testing.T) {
	for written, want := range map[string]string{
		`" \"é\"\n"`:             " \"é\"\n",
		"v1.10":                  "v1.10",
		strings.Repeat("é", 128): strings.Repeat("é", 128),
	} {
		for _, work := range []string{"steps: [{name: a, run: 'true'}]", "commandToExecute: 'true'"} {
			s, err := settings.Parse(settings.Sections{Public: []byte(work + "\nlabel: " + written)})
			if err != nil || s.Label != want {
				t.Errorf("%s: %v, %+v", written, err, s)
			}
		}
	}
	_, err := settings.Parse(settings.Sections{Public: []byte("commandToExecute: x\nlabel: a" + strings.Repeat("é", 128))})
	if err == nil || err.Error() != "label: must not be longer than 256 bytes" {
		t.Errorf("got %v", err)
	}
}

func TestRefusedSettingsLeadToOutputURIOnlyIfTheWayThereIsValid(t *testing.T) {
	const (
		badStep = "steps: [{name: a}]\nlabel: v1\n"
		output  = "outputUri: https://acct.blob.core.windows.net/logs\n"
	)
	for _, c := range []struct {
		public, protected string
		leads             bool
	}{
		{badStep + output, "", true},
		{badStep, output, true},
		{badStep + output + "unknown: 1", "secrets: 1", true},
		{badStep + output, output, false},
		{badStep + "outputUri: https://files.example/logs", "", false},
		{badStep + "outputUri: https://files.example/logs\ntrustedSources: [no URL]", "", false},
		{badStep + "outputUri: https://files.example/logs", "registries: 1", false},
		{badStep + "outputUri: https://files.example/logs\nstorageEndpoints: [https://files.example/path]", "", false},
		{badStep + output + "managedIdentity: {clientId: nobody}", "", false},
		{badStep + output + "proxy: nowhere", "", false},
		{badStep + output + "storageAccountName: acct\nstorageAccountKey: a2V5", "", false},
	} {
		read := settings.Sections{Public: []byte(c.public), Protected: []byte(c.protected)}.Output()
		if read == nil || read.Label != "v1" || (read.OutputURI != "") != c.leads {
			t.Errorf("%q with %q: got %+v", c.public, c.protected, read)
		}
	}
}
