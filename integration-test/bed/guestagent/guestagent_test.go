//go:build linux

package guestagent_test

import (
	"archive/zip"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed/guestagent"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// diarist is a handler that writes down how it was called.
const diarist = `#!/bin/sh
echo $AZURE_GUEST_AGENT_EXTENSION_VERSION $1 $ConfigSequenceNumber "$(cat config/$ConfigSequenceNumber.settings)" \
	$AZURE_GUEST_AGENT_UNINSTALL_CMD_EXIT_CODE $VERSION $AZURE_GUEST_AGENT_UPDATING_FROM_VERSION >>"$AFTERBOOT_ROOT/calls"
`

func newAgent(t *testing.T) guestagent.Agent {
	t.Helper()
	machine, err := sim.NewMachine(filepath.Join(t.TempDir(), "it's a $machine"))
	must(t, err)
	t.Cleanup(func() { must(t, machine.Close()) })
	tenant, err := sim.NewTenant()
	must(t, err)
	agent, err := sim.NewAgent(tenant, machine)
	must(t, err)
	return guestagent.Agent{Agent: agent}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func handlerFile(t *testing.T, script string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "handler")
	must(t, os.WriteFile(path, []byte(script), 0o600))
	return path
}

func packageFile(t *testing.T, files fstest.MapFS) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "package.zip"))
	must(t, err)
	archive := zip.NewWriter(file)
	must(t, errors.Join(archive.AddFS(files), archive.Close(), file.Close()))
	return file.Name()
}

func wantCalls(t *testing.T, agent guestagent.Agent, want ...string) {
	t.Helper()
	calls, err := os.ReadFile(agent.Machine.Path("calls"))
	must(t, err)
	got := strings.Split(strings.TrimSpace(string(calls)), "\n")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("calls (-want +got):\n%s", diff)
	}
}

func TestAgentKeepsTheRealOrderThroughALifeCycle(t *testing.T) {
	agent, handler, ctx := newAgent(t), handlerFile(t, diarist), t.Context()
	must(t, agent.Install(ctx, handler, "1.9.0", []byte("a")))
	must(t, agent.Configure(ctx, []byte("b")))
	must(t, agent.Reboot(ctx))
	must(t, agent.Upgrade(ctx, handler, "1.10.0"))
	must(t, agent.Upgrade(ctx, handler, "1.2.0"))
	must(t, agent.Remove(ctx))

	wantCalls(t, agent,
		"1.9.0 install 0 a NOT_RUN", "1.9.0 enable 0 a NOT_RUN",
		"1.9.0 enable 1 b NOT_RUN",
		"1.9.0 enable 1 b NOT_RUN",
		"1.9.0 disable 1 b", "1.10.0 update 1 b 1.10.0 1.9.0", "1.9.0 uninstall 1 b", "1.10.0 install 1 b 0", "1.10.0 enable 1 b 0",
		"1.10.0 disable 1 b", "1.10.0 update 1 b 1.2.0 1.2.0", "1.10.0 uninstall 1 b", "1.2.0 install 1 b 0", "1.2.0 enable 1 b 0",
		"1.2.0 disable 1 b", "1.2.0 uninstall 1 b",
	)
	if left, _ := fs.Glob(os.DirFS(agent.LibDir()), sim.ExtensionName+"*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestAnUpgradeCarriesOnlyStatusAndMrseq(t *testing.T) {
	agent, handler := newAgent(t), handlerFile(t, diarist)
	must(t, agent.Install(t.Context(), handler, "1.0", nil))
	carried := map[string]bool{"mrseq": true, "status/0.status": true, "notes": false}
	for name := range carried {
		must(t, os.WriteFile(filepath.Join(agent.Handler.Dir, name), nil, 0o600))
	}
	must(t, agent.Upgrade(t.Context(), handler, "2.0"))
	for name, want := range carried {
		if _, err := os.Stat(filepath.Join(agent.Handler.Dir, name)); (err == nil) != want {
			t.Errorf("%s: carried should be %v: %v", name, want, err)
		}
	}
}

func TestAPackageIsRunAsItsManifestSays(t *testing.T) {
	source := packageFile(t, fstest.MapFS{
		"deep/run": {Data: []byte(diarist), Mode: 0o400},
		"HandlerManifest.json": {Data: []byte(`[{"handlerManifest": {"updateMode": "UpdateWithoutInstall",
			"installCommand": "deep/run -i", "enableCommand": "deep/run -e", "disableCommand": "deep/run -d",
			"updateCommand": "deep/run -u", "uninstallCommand": "deep/run -x"}}]`)},
	})
	agent := newAgent(t)
	must(t, agent.Install(t.Context(), source, "1", []byte("a")))
	must(t, agent.Upgrade(t.Context(), source, "2"))
	wantCalls(t, agent, "1 -i 0 a NOT_RUN", "1 -e 0 a NOT_RUN", "1 -d 0 a", "2 -u 0 a 2 1", "1 -x 0 a", "2 -e 0 a 0")
}

func TestAZipWithNoManifestIsRefusedByName(t *testing.T) {
	err := newAgent(t).Install(t.Context(), packageFile(t, fstest.MapFS{"a": {}}), "1", nil)
	if err == nil || !strings.Contains(err.Error(), "HandlerManifest.json") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedCommandGivesItsCodeAndOutput(t *testing.T) {
	err := newAgent(t).Install(t.Context(), handlerFile(t, "#!/bin/sh\necho no room >&2; exit 52"), "1", nil)
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok || exit.ExitCode() != 52 || !strings.Contains(err.Error(), "install failed: exit status 52: no room") {
		t.Errorf("got %v", err)
	}
}

func TestWatchEndsAtARequestForPower(t *testing.T) {
	for command, want := range map[string]sim.PowerRequest{"reboot": sim.RebootRequest, "poweroff": sim.PowerOffRequest} {
		agent := newAgent(t)
		must(t, agent.Install(t.Context(), handlerFile(t, "#!/bin/sh\n\"$AFTERBOOT_ROOT/sim/bin/"+command+`"`), "1", nil))
		if _, got, err := agent.Watch(t.Context(), sim.Final); got != want || err != nil {
			t.Errorf("after %s: got %q, %v", command, got, err)
		}
	}
}

func TestASilentHandlerIsTransitioningUntilTheCallerGivesUp(t *testing.T) {
	agent := newAgent(t)
	must(t, agent.Install(t.Context(), handlerFile(t, diarist), "1", nil))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if last, _, err := agent.Watch(ctx, sim.Final); last.State != status.Transitioning || !errors.Is(err, context.Canceled) {
		t.Errorf("got %+v, %v", last, err)
	}
}
