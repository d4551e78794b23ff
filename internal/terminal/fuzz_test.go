package terminal

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/report"
)

// FuzzText puts a text wherever a script, a server or an image can put one. None of it may steer the terminal.
func FuzzText(f *testing.F) {
	mutate.Add(f, 200, "a\x1b[2Jb\x1b]0;title\a", "a\rb\b\u009b2J\x9b\n")
	f.Fuzz(func(t *testing.T, data []byte) {
		text := string(data)
		why := &failure.Error{Code: failure.CommandFailed, Cause: text, Advice: text, Step: "a"}
		var out strings.Builder
		terminal := &Terminal{out: &out}
		for _, r := range []report.Report{
			{State: report.Failed, Failure: why, Warnings: []string{text}, Steps: []report.Step{{Name: "a", State: report.Failed, Failure: why, Reason: text, Output: text, Detail: text}}},
			{State: report.Running, Obstacle: why, Steps: []report.Step{{Name: "a", State: report.Running, Activity: text}}},
		} {
			terminal.Report(r)
			terminal.Verdict(r, "")
			terminal.Progress().Update(r)
		}
		terminal.Plan([]plan.Forecast{{Name: "a", Reason: text, Failure: why}})
		if !utf8.ValidString(out.String()) || strings.ContainsFunc(out.String(), func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
			t.Errorf("got %q", out.String())
		}
	})
}
