//go:build integration

package agent

import (
	"encoding/base64"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/waagent"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

func TestTheAgentTakesThePackageThroughItsWholeLife(t *testing.T) {
	t.Parallel()
	v := waagent.NewVM(t)
	v.WantCommands()
	before := bed.FilesUnder(t, v.Machine.Root)
	settings := func(colour string) bed.Settings {
		return bed.Settings{
			Protected: `secrets: {TOKEN: open-sesame}`,
			Public: `
steps:
- {name: base, run: 'mark; echo base is ready'}
- {name: enrol, run: 'test "$TOKEN" = open-sesame; mark; hold', secrets: [TOKEN]}
- {name: paint, run: 'mark $COLOUR', env: {COLOUR: ` + colour + `}}
- {name: report, run: mark, when: everyUpdate}`,
		}
	}

	t.Log("install")
	v.Send(settings("red"))
	v.WantCommands("install 1.0.0", "enable 1.0.0")
	v.AwaitMarks("base", "enrol")
	if s := v.Await(bed.StepsAre("base: Succeeded", "enrol: Running", "paint: Pending", "report: Pending")); s.State != status.Transitioning {
		t.Fatalf("in the middle of a step the status is %s", bed.ShowStatus(s))
	}
	v.Release()
	s := v.Finish()
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "base: Succeeded", "enrol: Succeeded", "paint: Succeeded", "report: Succeeded")
	if !bed.ContainsAll(s.Substatus[0].Message, "first run", "base is ready") {
		t.Errorf("the first step shows no reason or no output: %s", bed.ShowStatus(s))
	}
	v.WantMarks("base", "enrol", "red", "report")

	wantSecondResult := func() {
		t.Helper()
		if first := v.Platform.Report().Status; first.State != status.Transitioning {
			bed.WantSuccess(t, first)
		}
		s := v.Finish()
		bed.WantSuccess(t, s)
		bed.WantSteps(t, s, "base: Skipped (unchanged)", "enrol: Skipped (unchanged)", "paint: Succeeded", "report: Succeeded")
		v.WantMarks("base", "enrol", "red", "report", "blue", "report")
	}

	t.Log("settings change")
	v.Send(settings("blue"))
	v.WantCommands("enable 1.0.0")
	wantSecondResult()

	t.Log("agent restart")
	v.Agent.Restart()
	v.WantCommands("enable 1.0.0")
	wantSecondResult()

	t.Log("upgrade")
	v.MoveTo("1.1.0")
	v.WantCommands("disable 1.0.0", "update 1.1.0", "uninstall 1.0.0", "install 1.1.0", "enable 1.1.0")
	wantSecondResult()

	t.Log("downgrade")
	v.MoveTo("1.0.0")
	v.WantCommands("disable 1.1.0", "update 1.1.0", "uninstall 1.1.0", "install 1.0.0", "enable 1.0.0")
	wantSecondResult()

	t.Log("settings change after both")
	v.Send(settings("green"))
	v.WantCommands("enable 1.0.0")
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("base", "enrol", "red", "report", "blue", "report", "green", "report")

	t.Log("removal")
	v.Remove()
	v.WantCommands("disable 1.0.0", "uninstall 1.0.0")
	if report := v.Platform.Report(); report.Handler != "" {
		t.Errorf("the agent still reports %+v", report)
	}
	v.AwaitIdle(1)
	for _, path := range bed.FilesUnder(t, v.Machine.Root) {
		if !slices.Contains(before, path) && !outlivesRemoval(path) {
			t.Errorf("removal left /%s", path)
		}
	}
}

// outlivesRemoval is true of logs, the probe, and the files that the agent keeps for itself.
func outlivesRemoval(path string) bool {
	if strings.HasPrefix(path, waagent.LibDir+"/") {
		return !strings.HasPrefix(path, waagent.LibDir+"/"+sim.ExtensionName+"-")
	}
	return strings.HasPrefix(path, waagent.ExtensionLog+"/") || strings.HasPrefix(path, bed.ProbeDir+"/")
}

func TestAnUpgradeInTheMiddleOfAStepLetsItFinishOnce(t *testing.T) {
	t.Parallel()
	v := waagent.NewVM(t)
	v.Send(bed.Settings{
		Protected: `secrets: {TOKEN: open-sesame}`,
		Public: `
steps:
- {name: long, run: 'mark begin; hold; mark end'}
- {name: next, run: 'test "$TOKEN" = open-sesame; mark', secrets: [TOKEN]}`,
	})
	v.WantCommands("install 1.0.0", "enable 1.0.0")
	v.AwaitMarks("begin")

	// The step outlasts disable's patience and the directory that it was started from.
	v.MoveTo("1.1.0")
	v.WantCommands("disable 1.0.0", "update 1.1.0", "uninstall 1.0.0", "install 1.1.0", "enable 1.1.0")
	v.Await(bed.StepsAre("long: Running", "next: Pending"))
	v.Release()

	s := v.Finish()
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "long: Succeeded", "next: Succeeded")
	v.WantMarks("begin", "end", "next")
}

func TestTheAgentAcceptsEveryEvent(t *testing.T) {
	t.Parallel()
	v := waagent.NewVM(t)
	v.Send(bed.Settings{Public: `
steps:
- {name: fine, run: 'true'}
- {name: broken, run: 'printf "\377\376 not UTF-8 %08000d" 0; exit 7'}`})
	v.WantCommands("install 1.0.0", "enable 1.0.0")
	bed.WantFailure(t, v.Finish(), failure.CommandFailed, `Step "broken" failed`, "7")

	files, err := os.ReadDir(v.Machine.Path(waagent.ExtensionLog, sim.ExtensionName, "events"))
	bed.Must(t, err)
	for _, file := range files {
		if !eventFileName.MatchString(file.Name()) {
			t.Errorf("the agent would drop %s unread", file.Name())
		}
	}
	messages := v.Agent.CollectEvents()
	if len(messages) < len(files) || !slices.ContainsFunc(messages, func(m string) bool { return strings.Contains(m, "broken") }) {
		t.Errorf("%d files gave the events %q, want one or more from each, and the failure among them", len(files), messages)
	}
}

var eventFileName = regexp.MustCompile(`^\d+\.json$`)

func TestCustomScriptSettingsGiveCustomScriptsText(t *testing.T) {
	t.Parallel()
	v := waagent.NewVM(t)
	wantText := func(s status.Status, state status.State, message string) {
		t.Helper()
		if s.State != state || s.Operation != "Enable" || s.Message != message {
			t.Fatalf("got %s of %q with %q, want %s with %q", s.State, s.Operation, s.Message, state, message)
		}
	}
	const succeeded = "Enable succeeded: \n[stdout]\nnumber 0\n\n[stderr]\nnoise\n"

	command := bed.Settings{Protected: `commandToExecute: 'mark command; hold; echo number $ConfigSequenceNumber; echo noise >&2'`}
	v.Send(command)
	v.WantCommands("install 1.0.0", "enable 1.0.0")
	v.AwaitMarks("command")
	wantText(v.Await(bed.StepsAre("customScript: Running")), status.Transitioning, "Enable in progress")
	v.Release()
	wantText(v.Finish(), status.Success, succeeded)

	v.Agent.Restart()
	v.WantCommands("enable 1.0.0")
	wantText(v.Finish(), status.Success, succeeded)
	v.WantMarks("command")

	// A new number alone, which is all that forceUpdateTag gives, runs it again.
	v.Send(command)
	v.WantCommands("enable 1.0.0")
	wantText(v.Finish(), status.Success, strings.Replace(succeeded, "number 0", "number 1", 1))
	v.WantMarks("command", "command")

	script := "#!/bin/sh\r\nmark script\r\necho partly\r\necho broken >&2\r\nexit 7\r\n"
	v.Send(bed.Settings{Public: "script: " + base64.StdEncoding.EncodeToString([]byte(script))})
	v.WantCommands("enable 1.0.0")
	wantText(v.Finish(), status.Error,
		"Enable failed: failed to execute command: command terminated with exit status=7\n[stdout]\npartly\n\n[stderr]\nbroken\n")
	v.WantMarks("command", "command", "script")
}
