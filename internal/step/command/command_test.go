package command_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/internal/step/command"
	"github.com/afterboot/afterboot/internal/vmkey"
	"github.com/afterboot/afterboot/settings"
)

func action(t *testing.T, public, protected string, env ...string) *command.Action {
	t.Helper()
	s, err := settings.Parse(settings.Sections{Public: []byte(public), Protected: []byte(protected)})
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	a := &command.Action{
		Protected: s.IsProtected("steps") || s.IsProtected("script"),
		Machine:   native.Machine(host.Env{"AFTERBOOT_ROOT=" + root}), Settings: s, Dir: filepath.Join(root, "work", "it's here"), Env: env,
		Fetcher: fetch.New(fetch.Config{Machine: native.Machine(nil), Settings: s, CacheDir: filepath.Join(root, "cache"), Metadata: identity.NewService(host.Env{}.Get)}),
		Secrets: vault.New(vault.Config{Settings: s, Metadata: identity.NewService(host.Env{}.Get)}),
	}
	if a.Step = s.CustomScriptStep(); !s.IsCustomScript() {
		a.Step = s.Steps[0]
	}
	return a
}

func run(ctx context.Context, a step.Action) (string, error) {
	var out strings.Builder
	if _, err := a.Resolve(ctx, true, nil); err != nil {
		return "", err
	}
	if err := a.Prepare(ctx, nil); err != nil {
		return "", err
	}
	if err := a.(step.Unpacker).Unpack(ctx, plan.Decision{}, nil); err != nil {
		return "", err
	}
	err := a.Run(ctx, step.Attempt{Number: 2, Stdout: &out})
	return out.String(), err
}

// If this test fails, an upgrade would run every finished step of every fleet again. Do not update it.
func TestFingerprintsArePinned(t *testing.T) {
	a := action(t, `{"timestamp": 7, "steps": [{"name": "a", "run": "./x.sh\r\n", "user": "app", "revision": "r1",
		"env": {"B": "2", "A": "1"}, "secrets": ["T"],
		"files": [{"uri": "https://example.com/x.sh", "sha256": "`+strings.Repeat("ab", 32)+`"}]}]}`, `{"secrets": {"T": "s"}}`)
	inputs, err := a.Resolve(t.Context(), true, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := plan.Fingerprint{
		"files":     "eaeabaa30e4712fadbd085abc520e26c",
		"revision":  "52f40e2e58880ebaf5caf421cc4aeddd",
		"script":    "6e2efc9b100fe2a2f153c3b4ba0adcee",
		"secrets":   "e14abf5ca9d68f1ae4acb220e75687a5",
		"timestamp": "9c37abbd108ca126dc9d7d480e8e5f4d",
		"user":      "ac8f7f99d2a0a6ec3ddc7fd9c5b02418",
		"variables": "e6d9d270fb7460d515fe8fe34384c2db",
	}
	world := plan.World{Key: vmkey.Key("key"), Timestamp: a.Settings.Timestamp}
	if diff := cmp.Diff(want, world.Fingerprint(plan.Step{Step: a.Step}, inputs)); diff != "" {
		t.Error(diff)
	}
}

func TestAnotherShellIsAChangeButNamingTheUsualOneIsNone(t *testing.T) {
	inputsWith := func(shell settings.Shell) plan.Inputs {
		a := action(t, `{"steps": [{"name": "a", "run": "work"}]}`, "")
		a.Step.Shell = shell
		inputs, err := a.Resolve(t.Context(), true, nil)
		if err != nil {
			t.Fatal(err)
		}
		return inputs
	}
	if !cmp.Equal(inputsWith(""), inputsWith(settings.WindowsPowerShell)) || cmp.Equal(inputsWith(""), inputsWith(settings.Cmd)) {
		t.Errorf("with no shell: %v; with cmd: %v", inputsWith(""), inputsWith(settings.Cmd))
	}
}

func TestAStepGetsItsOwnVariablesAndOnlyItsOwnSecrets(t *testing.T) {
	script := native.Pick(
		`echo $A $MINE ${OTHER-unset} $AFTERBOOT_STEP $AFTERBOOT_ATTEMPT $https_proxy $NO_PROXY; test -n \"$HOME\" -a -n \"$USER\"; cat`,
		`if (!$env:OTHER -and $env:TEMP) { \"$env:A $env:MINE unset $env:AFTERBOOT_STEP $env:AFTERBOOT_ATTEMPT $env:https_proxy $env:NO_PROXY\" }`)
	a := action(t, `{"proxy": "http://proxy:3128", "steps": [{"name": "a", "env": {"A": "1"}, "secrets": ["MINE"],
		"run": "`+script+`"}]}`,
		`{"secrets": {"MINE": "m", "OTHER": "o"}}`, "no_proxy=.corp")
	const want = "1 m unset a 2 http://proxy:3128 localhost,127.0.0.1,169.254.169.254,168.63.129.16,.corp"
	if got, err := run(t.Context(), a); got != want+native.Pick("\n", "\r\n") || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAMissingInterpreterIsNamed(t *testing.T) {
	native.NeedsLinux(t, "only there does a script name its interpreter")
	_, err := run(t.Context(), action(t, `{"steps": [{"name": "a", "run": "#!/opt/none/python\npass"}]}`, ""))
	if err == nil || !strings.Contains(err.Error(), "/opt/none/python") {
		t.Errorf("got %v", err)
	}
}

func TestCustomScriptRunsAsTheOriginalDoes(t *testing.T) {
	native.NeedsLinux(t, "these are the ways of Custom Script for Linux")
	for public, want := range map[string]string{
		`{"commandToExecute": "false; echo $0 $HOME $ConfigSequenceNumber"}`: "/bin/sh /agent 4\n",
		`{"script": "IyEvYmluL3NoDQpiYXNlbmFtZSAiJDAiDQo="}`:                 "script.sh\n", // with CRLF
		`{"script": "ZWNobyBiYXJl"}`:                                         "bare\n",
	} {
		a := action(t, public, "", "HOME=/agent", "ConfigSequenceNumber=4")
		if got, err := run(t.Context(), command.CustomScript{Action: a}); got != want || err != nil {
			t.Errorf("%s: got %q, %v", public, got, err)
		}
	}
}

func TestAProtectedScriptIsNotLeftOnDisk(t *testing.T) {
	native.NeedsLinux(t, "Custom Script for Windows has no script")
	a := action(t, "", `{"script": "ZWNobyBiYXJl"}`)
	if got, err := run(t.Context(), command.CustomScript{Action: a}); got != "bare\n" || err != nil {
		t.Fatalf("got %q, %v", got, err)
	}
	left, _ := os.ReadDir(a.Dir)
	for _, entry := range left {
		if entry.Type().IsRegular() {
			t.Errorf("%v is left", entry)
		}
	}
}
