//go:build integration

package windows

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/azurite"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
)

func TestThePackageGoesFromInstallToRemoval(t *testing.T) {
	t.Parallel()
	v, store, canaries := wine.NewVM(t), azurite.Start(t), bed.NewCanaries()
	pathBefore, _ := v.Value(wine.EnvironmentKey, "Path")
	script := store.Put(t, "enrol.ps1", "Set-Content -Path C:\\enrolled.txt -Value $env:TOKEN -NoNewline\r\nmark\r\n")
	settings := func(revision int) bed.Settings {
		return bed.Settings{
			Protected: "secrets: {TOKEN: " + canaries.Secret + "}",
			Public: bed.StorageSettings(store.Origin, store.Authority) + fmt.Sprintf(`
steps:
- {name: enrol, files: %q, run: .\enrol.ps1, secrets: [TOKEN]}
- {name: driver, shell: cmd, run: mark, reboot: after}
- {name: app, shell: cmd, run: mark app-%d}
- {name: last, shell: cmd, run: 'mark & echo %%TOKEN%%> C:\last.txt', secrets: [TOKEN]}`, script, revision),
		}
	}

	t.Log("the first run stops for its reboot, and the service goes on with no call from the agent")
	v.HoldReboots()
	v.Send(settings(1))
	v.AwaitRebootRequest()
	v.WantMarks("enrol", "driver")
	v.AllowReboots()
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("enrol", "driver", "app-1", "last")
	if before, after := v.ReadFile(`C:\enrolled.txt`), v.ReadFile(`C:\last.txt`); before != canaries.Secret || after != before+"\r\n" || v.Reboots() != 1 {
		t.Fatalf("the secret was %q, and %q after %d reboots", before, after, v.Reboots())
	}
	if asked := v.Metadata.Requests(); len(asked) == 0 || !strings.HasPrefix(asked[0].Resource, "https://storage.azure.com") {
		t.Errorf("the identity was asked for %+v", asked)
	}
	for _, dir := range []string{wine.Home, wine.PluginDir, wine.LogDir} {
		if found := canaries.InFiles(t, v.Path(dir)); found != nil {
			t.Errorf("the secret is in %s: %q", dir, found)
		}
	}
	if got := v.Start(wine.CmdLine("afterboot status"))(); got.Code != 0 || !strings.Contains(got.Output, "driver") {
		t.Errorf("the command is not on the PATH: %+v", got)
	}

	t.Log("an update runs only what has changed")
	s := v.Deploy(settings(2))
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "enrol: Skipped (unchanged)", "driver: Skipped (unchanged)", "app: Succeeded", "last: Skipped (unchanged)")
	marks := []string{"enrol", "driver", "app-1", "last", "app-2"}
	v.WantMarks(marks...)

	t.Log("disable, enable and an upgrade run nothing")
	v.Disable()
	v.Enable()
	bed.WantSuccess(t, v.Finish())
	newer := wine.FaultyPackage(t, "")
	v.Upgrade(newer, "1.1.0")
	bed.WantSuccess(t, v.Finish())
	v.WantMarks(marks...)
	wantUpgradedTo(v, newer)
	bed.WantSuccess(t, v.Deploy(settings(3)))
	v.WantMarks(append(marks, "app-3")...)

	t.Log("removal leaves nothing")
	v.Remove()
	bed.Must(t, v.Removed())
	if path, _ := v.Value(wine.EnvironmentKey, "Path"); path != pathBefore || v.Reboots() != 1 {
		t.Errorf("after %d reboots the PATH is %q, and was %q", v.Reboots(), path, pathBefore)
	}
}

func TestACommandsScriptWorksInAFolderWithSpacesAndPassesTheExitCodeOn(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	program := v.Download() // with no HandlerEnvironment.json beside it
	want := v.Run(program, "enable")
	got := v.Start(wine.CmdLine(`"` + strings.TrimSuffix(program, `bin\afterboot.exe`) + `enable.cmd"`))()
	if got != want || want.Code == 0 || !strings.Contains(want.Output, "HandlerEnvironment.json") {
		t.Errorf("the script gave %+v, and the program %+v", got, want)
	}
}

func wantUpgradedTo(v *wine.VM, newer string) {
	v.T.Helper()
	if v.ReadFile(wine.Program) != bed.ReadText(v.T, newer+"/bin/afterboot.exe") || v.Exists(wine.HandlerDir("1.0.0")) {
		v.T.Error("the program is not the new build, or the old version's folder could not be deleted")
	}
}

func TestAnUpgradeLetsARunningStepFinishAndTheNewBuildRunsTheNext(t *testing.T) {
	t.Parallel()
	v, newer := wine.NewVM(t), wine.FaultyPackage(t, "")
	bed.Must(t, os.Mkdir(v.Path(`C:\faults`), 0o755)) // only the new build leaves a trace there
	v.Send(bed.Settings{Public: `
steps:
- {name: long, shell: cmd, run: mark && hold && mark finished}
- {name: next, shell: cmd, run: mark}`})
	v.AwaitMarks("long")
	v.Upgrade(newer, "1.1.0")
	v.WantMarks("long")
	v.Release()
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("long", "finished", "next")
	wantUpgradedTo(v, newer)
	if trace := v.ReadFile(`C:\faults\trace`); !strings.Contains(trace, "before run C:/ProgramData/Afterboot/state/work/next") {
		t.Errorf("the new build did not run the next step:\n%s", trace)
	}

	v.Enable()
	v.AwaitIdle()
	if files := bed.FilesUnder(t, v.Path(wine.ProgramDir)); len(files) != 2 {
		t.Errorf("the old program is still there: %q", files)
	}
}

func TestARunOutlastsAKillOfItsRunnerAndOfItsServiceButNotARemoval(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	v.Send(bed.Settings{Public: `
steps:
- {name: first, shell: cmd, run: mark}
- {name: long, shell: cmd, run: mark && hold}
- {name: never, shell: cmd, run: mark}`})
	awaitOneHold := func(marks ...string) {
		t.Helper()
		v.AwaitMarks(marks...)
		bed.Eventually(t, func() error {
			if held := v.Processes("hold"); len(held) != 1 {
				return fmt.Errorf("the processes %v hold", held)
			}
			return nil
		})
	}
	awaitOneHold("first", "long")
	v.KillRunner()
	awaitOneHold("first", "long", "long")
	v.KillService()
	v.StartService()
	awaitOneHold("first", "long", "long", "long")

	if got := v.Handle(v.Version, "uninstall"); got.Code != 0 { // disable would first give the step half a minute
		t.Fatalf("uninstall: %+v", got)
	}
	bed.Must(t, v.Removed())
	if held := v.Processes("hold"); held != nil {
		t.Errorf("the step's processes %v have outlived the removal", held)
	}
	v.WantMarks("first", "long", "long", "long")
}

func TestProtectedSettingsWaitForTheirCertificateAndARefusedRebootIsReported(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	v.RemoveCertificate(v.Tenant)
	v.RefuseReboots()
	v.Send(bed.Settings{Protected: "secrets: {WORD: sesame}", Public: "steps: [{name: a, shell: cmd, run: mark %WORD%, secrets: [WORD], reboot: after}]"})
	v.Await(bed.WaitingFor(v.Tenant.Thumbprint(), `LocalMachine\My`))
	v.WantMarks()
	v.ImportCertificate(v.Tenant)
	v.Await(bed.WaitingFor("asking again for the reboot", "Access is denied"))
	v.WantMarks("sesame")
}
