//go:build integration

package windows

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
	"github.com/afterboot/afterboot/internal/sim"
)

// The handlers that can carry `afterboot apply`.
const (
	customScript       = "Microsoft.Compute.CustomScriptExtension"
	actionRunCommand   = "Microsoft.CPlat.Core.RunCommandWindows"
	managedRunCommand  = "Microsoft.CPlat.Core.RunCommandHandlerWindows"
	applicationManager = "Microsoft.CPlat.Core.VMApplicationManagerWindows"
)

// carrier stands in for one of those. It runs a line for cmd from its own folder, and ends with that line's exit code.
type carrier struct {
	*wine.VM
	dir string
	// downloads is where the line runs.
	downloads string
}

func newCarrier(v *wine.VM, name, download string) carrier {
	dir := `C:\Packages\Plugins\` + name + `\1.0.9`
	c := carrier{VM: v, dir: dir, downloads: dir + `\Downloads\` + download}
	if !v.Exists(c.program()) {
		v.WriteFile(c.program(), v.ReadFile(`C:\Windows\System32\bed.exe`))
	}
	bed.Must(v.T, os.MkdirAll(v.Path(c.downloads), 0o755))
	return c
}

func (c carrier) program() string { return c.dir + `\bin\handler.exe` }

// bring downloads the program and these steps, which are for cmd.
func (c carrier) bring(steps ...string) {
	bed.Must(c.T, os.RemoveAll(c.Path(c.downloads+`\afterboot.exe`)))
	bed.Must(c.T, os.Link(c.Path(c.Download()), c.Path(c.downloads+`\afterboot.exe`)))
	c.WriteFile(c.downloads+`\settings.json`, stepsForCmd(steps...))
}

func stepsForCmd(steps ...string) string {
	return "steps:\n- {shell: cmd, " + strings.Join(steps, "}\n- {shell: cmd, ") + "}\n"
}

func (c carrier) start(line string, env ...string) (wait func() wine.Result) {
	return c.Start(wine.Command{Program: c.program(), Args: []string{c.downloads, line}, Dir: c.dir, Env: env})
}

func wantResult(t *testing.T, got wine.Result, code int, phrases ...string) {
	t.Helper()
	if got.Code != code || !bed.ContainsAll(got.Output, phrases...) {
		t.Fatalf("want exit code %d and %q, got %d:\n%s", code, phrases, got.Code, got.Output)
	}
}

func awaitStatusText(v *wine.VM, phrase string, args ...string) {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		if said := v.Afterboot(append([]string{"status"}, args...)...).Output; !strings.Contains(said, phrase) {
			return fmt.Errorf("the status lacks %q:\n%s", phrase, said)
		}
		return nil
	})
}

const applyLine = `.\afterboot.exe apply settings.json`

// uploadGrace is how long a reboot waits once an extension has ended.
const uploadGrace = 30 * time.Second

func TestEachExtensionGetsTheTrueResultOrARefusal(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	const (
		first  = "name: first, run: mark"
		second = "name: second, run: works && mark"
	)
	for _, name := range []string{customScript, actionRunCommand, managedRunCommand} {
		c := newCarrier(v, name, "0")
		c.bring(first, "name: kernel, run: mark, reboot: after")
		wantResult(t, c.start(applyLine)(), 2, "so "+name+" would not get the result; nothing was run")
	}
	v.WantMarks()

	c := newCarrier(v, customScript, "1")
	c.bring(first, second)
	v.Break()
	wantResult(t, c.start(applyLine)(), 1, "second")
	v.WantMarks("first")
	v.Mend()
	wantResult(t, c.start(applyLine)(), 0)
	v.WantMarks("first", "second")

	t.Log("a managed Run Command's own time limit")
	c = newCarrier(v, managedRunCommand, "1")
	c.bring(first, second, "name: long, run: hold && mark")
	c.WriteFile(c.dir+`\RuntimeSettings\setup.7.settings`, `{"runtimeSettings": [{"handlerSettings": {"publicSettings": {"timeoutInSeconds": 2}}}]}`)
	wantResult(t, c.start(applyLine+" --json", "ConfigExtensionName=setup", "ConfigSequenceNumber=7")(), 3, `"limit"`)
	v.Release()
	v.AwaitMarks("first", "second", "long")
}

func TestARebootWaitsForADetachedCarrierAndTheRunThenFinishes(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	c := newCarrier(v, customScript, "0")
	c.bring("name: kernel, run: mark, reboot: after", "name: last, run: mark")
	wait := c.start(applyLine + " --detach && mark detached && hold")
	v.AwaitMarks("kernel", "detached")
	awaitStatusText(v, customScript+" has finished")
	if v.RebootAsked() || v.Reboots() > 0 {
		t.Fatal("the reboot has cut off the carrier")
	}

	v.Release()
	wantResult(t, wait(), 0)
	bed.Must(t, os.RemoveAll(v.Path(c.downloads))) // as an update of the carrier would
	bed.EventuallyAfter(t, uploadGrace, func() error {
		if v.Reboots() == 0 {
			return errors.New("the machine has not rebooted")
		}
		return nil
	})
	v.AwaitMarks("kernel", "detached", "last")
	v.WantCommand(0, "", "status", "--wait")
}

func TestAVMApplicationGetsTheTrueResultThroughAReboot(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	example := bed.ExampleApplication(t, "Windows", "edr")
	steps := []string{"name: kernel, run: mark, reboot: after", "name: enrol, run: mark && works, undo: mark undone"}
	manager := newCarrier(v, applicationManager, `edr\1.0.0`)
	manager.bring(steps...)
	v.Break()

	t.Log("the command stays until the shutdown")
	wantResult(t, manager.start(example.Install)(), wine.CutOff)
	v.AwaitMarks("kernel", "enrol")
	v.AwaitIdle()

	t.Log("the next call gets the failure, and tries nothing again")
	v.Mend()
	wantResult(t, manager.start(example.Install)(), 1, "enrol")
	v.WantMarks("kernel", "enrol")

	t.Log("a higher version does")
	manager = newCarrier(v, applicationManager, `edr\1.0.1`)
	manager.bring(steps...)
	wantResult(t, manager.start(example.Update)(), 0)
	v.WantMarks("kernel", "enrol", "enrol")

	wantResult(t, manager.start(example.Remove)(), 0)
	v.WantMarks("kernel", "enrol", "enrol", "undone")
	if v.Reboots() != 1 || v.Exists(wine.Program) {
		t.Errorf("after %d reboots and the removal, the program exists: %v", v.Reboots(), v.Exists(wine.Program))
	}
}

// runExample runs a script of examples/carrier, with a stand-in for az that is this line of shell.
func runExample(t *testing.T, az, script string, args ...string) string {
	t.Helper()
	bin := filepath.Dir(bed.Binary(t))
	bed.WriteProgram(t, filepath.Join(bin, "az"), "#!/bin/bash\n"+az+"\n")
	cmd := exec.CommandContext(t.Context(), filepath.Join(bed.Checkout(t), "examples/carrier", script), args...)
	cmd.Env, cmd.Stderr = []string{"PATH=" + bin + ":/usr/bin:/bin", "TMPDIR=" + t.TempDir()}, t.Output()
	printed, err := cmd.Output()
	bed.Must(t, err)
	return strings.TrimSpace(string(printed))
}

func TestTheCarriersExampleFetchesVerifiesAndApplies(t *testing.T) {
	t.Parallel()
	v, blobs := wine.NewVM(t), t.TempDir()
	storage := httptest.NewServer(sim.NewStorage(os.DirFS(blobs), v.Metadata))
	t.Cleanup(storage.Close)
	examples := filepath.Join(bed.Checkout(t), "examples/carrier")

	// The upload ends with "--source DIR --destination-path CHECKSUM".
	uploaded := runExample(t, `mkdir `+blobs+`/hooks && cp -r "${@: -3:1}" `+blobs+`/hooks/"${@: -1}"`, "upload.sh",
		bed.ReleaseFile(t, "afterboot-windows-amd64.exe"), examples+"/settings-windows.yaml", "https://acct.blob.core.windows.net/hooks")
	folder := "/hooks/" + filepath.Base(uploaded)

	var sent struct{ CommandToExecute string }
	bed.Must(t, json.Unmarshal([]byte(runExample(t, "cat", "custom-script-windows.sh", "group", "vm", storage.URL+folder)), &sent))
	if longestLine := 8191; len(sent.CommandToExecute) > longestLine {
		t.Fatalf("cmd would refuse a line of %d characters", len(sent.CommandToExecute))
	}
	wantResult(t, newCarrier(v, customScript, "0").start(sent.CommandToExecute)(), 0)
	const greeting = `C:\ProgramData\Hello\greeting.txt`
	if got := v.ReadFile(greeting); got != "Hello from Afterboot\r\n" {
		t.Errorf("the greeting is %q", got)
	}

	t.Log("Run Command, after someone has changed the settings in storage")
	bed.EditFile(t, blobs+folder+"/settings.json", "Hello from", "Goodbye from")
	c := newCarrier(v, managedRunCommand, "")
	c.WriteFile(c.downloads+`script.ps1`, bed.ReadText(t, examples+"/apply.ps1"))
	line := "powershell -ExecutionPolicy Unrestricted -File script.ps1 -List default -ForceUpdateTag 1 -FolderUrl " + storage.URL + folder
	wantResult(t, c.start(line)(), 1, "do not have the checksum")
	if left, _ := filepath.Glob(v.Path(`C:\Program Files\apply-*`)); len(left) > 0 || strings.Contains(v.ReadFile(greeting), "Goodbye") {
		t.Errorf("the script has left %q, and the greeting is %q", left, v.ReadFile(greeting))
	}
}
