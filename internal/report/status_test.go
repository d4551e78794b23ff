package report_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestStatusText(t *testing.T) {
	failed := &failure.Error{Code: failure.CommandFailed, Step: "driver", Cause: "the script exited with status 3", Advice: "Fix it."}
	denied := &failure.Error{Code: failure.AccessDenied, Cause: "storage refused the identity", Advice: "Assign the role."}
	exited := &failure.Error{Code: failure.CommandFailed, Step: "customScript", Cause: "failed to execute command: command terminated with exit status=3"}
	skipped := report.Step{Name: "sysctl", State: report.Skipped, Reason: "unchanged"}
	pending := report.Step{Name: "agent", State: report.Pending}
	broken := report.Step{Name: "driver", State: report.Failed, Reason: "first run", Attempt: 2, Seconds: 75.4, Failure: failed, Output: "no card\n"}
	script := report.Step{Name: "customScript", State: report.Succeeded, Reason: "first run", Attempt: 1, Seconds: 0.0123, Output: "out\n", Stderr: "err\n"}
	failedScript := script
	failedScript.State, failedScript.Failure = report.Failed, exited
	returned := &failure.Error{Code: failure.CommandFailed, Step: "customScript", Cause: "it returned a non-zero exit code of: '3'", Advice: "Fix it."}
	failedLine := failedScript
	failedLine.Failure = returned

	for name, r := range map[string]report.Report{
		"running": {State: report.Running, Steps: []report.Step{skipped, {
			Name: "driver", State: report.Running, Reason: "files changed", Attempt: 1, Seconds: 12, Activity: "running", Output: "building\n",
		}, pending}},
		"obstacle": {State: report.Running, Obstacle: denied, Steps: []report.Step{{
			Name: "driver", State: report.Running, Activity: "downloading big.tgz", Download: &report.Download{Done: 1 << 20, Total: 1 << 30},
		}}},
		"failed":    {State: report.Failed, Failure: failed, Steps: []report.Step{skipped, broken, pending}},
		"tolerated": {State: report.Succeeded, Warnings: []string{"/var is mounted noexec"}, Steps: []report.Step{skipped, broken}},
		"refused":   report.OfError(failure.New(failure.SettingsInvalid, "Fix them.", "stesp: unknown key; did you mean steps?\nproxy: not a URL")),
		"held":      {State: report.Failed, Failure: failed, SuccessAfter: "sysctl", Node: &report.Node{Held: true}, Steps: []report.Step{skipped, broken}},
		"not-held":  {State: report.Running, Node: &report.Node{Obstacle: failure.New(failure.KubernetesUnavailable, "Join it.", "there is no kubeconfig")}},

		"custom-script-running":   {State: report.Running, CustomScript: true},
		"custom-script-succeeded": {State: report.Succeeded, CustomScript: true, Steps: []report.Step{script}},
		"custom-script-failed":    {State: report.Failed, CustomScript: true, Failure: exited, Steps: []report.Step{failedScript}},

		"streams-running":   {State: report.Running, CustomScript: true, Streams: true},
		"streams-succeeded": {State: report.Succeeded, CustomScript: true, Streams: true, Steps: []report.Step{script}},
		"streams-failed":    {State: report.Failed, CustomScript: true, Streams: true, Failure: returned, Steps: []report.Step{failedLine}},
		"streams-denied":    {State: report.Failed, CustomScript: true, Streams: true, Failure: denied},
	} {
		s := r.Status()
		var text strings.Builder
		fmt.Fprintf(&text, "-- %s %s %d --\n%s\n", s.Operation, s.State, s.Code, s.Message)
		for _, sub := range s.Substatus {
			fmt.Fprintf(&text, "-- %s %s %d --\n%s\n", sub.Name, sub.State, sub.Code, sub.Message)
		}
		path := filepath.Join("testdata", name+".golden")
		if *update {
			if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if diff := cmp.Diff(string(want), text.String()); diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}
