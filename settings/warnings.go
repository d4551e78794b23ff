package settings

import (
	"fmt"
	"maps"
	"slices"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/settings/internal/document"
)

// Warnings says where these steps may not do what their author expects.
// That depends on the machine or on what was meant, so they are not refused.
func (s *Settings) Warnings(steps []Step) []string {
	warnings := slices.Concat(s.holdWarnings(steps), s.listWarnings(steps), s.driftWarnings(steps))
	if s.IsCustomScript() {
		slips := scriptSlips
		if s.OS() == Windows {
			slips = commandLineSlips
		}
		return append(warnings, scriptWarnings("the command", slips, []stepScript{{text: s.CommandToExecute + string(text.Unix(s.Script))}})...)
	}
	for _, step := range steps {
		warnings = append(warnings, scriptWarnings(fmt.Sprintf("step %q", step.Name), step.slips(), step.scripts())...)
		warnings = append(warnings, s.secretWarnings(step)...)
		warnings = append(warnings, step.braceWarnings()...)
		warnings = append(warnings, step.conditionWarnings()...)
	}
	return warnings
}

// scriptSlips are what makes a script fail with a shell's error that points elsewhere.
var scriptSlips = []document.Slip{
	// What a word processor makes of a quote, a space or an option's dash, outside a comment.
	document.NewSlip(`(?m)^[^#\n]*([“”‘’\x{A0}]| [–—][A-Za-z])`,
		"has a typographic quote, dash or no-break space in its script, which a shell takes for a letter"),
	document.NewSlip(`^\s*(## template: *jinja\s*)?#cloud-config`,
		"starts with #cloud-config, which is for cloud-init and not for a shell; pass it as the VM's custom data"),
	document.NewSlip(customScriptsFolder, notOurFolder+"./NAME or $PWD/NAME"),
}

const notOurFolder = "names Custom Script's own download folder, which Afterboot does not use; its files are in the folder where it starts, so write "

// windowsSlips take the place of scriptSlips. PowerShell reads typographic quotes and dashes as they were meant.
var windowsSlips = []document.Slip{
	document.NewSlip(linuxInterpreter, "has a #! line, which Windows does not follow"+onlyLinux),
	document.NewSlip(`\b[A-Za-z]:[\t\a\f\v\x08\x1b\x85\p{Zl}\p{Zp}]\S`,
		"has a control character after a drive's letter; within double quotes, write each backslash twice"),
	document.NewSlip(windowsCustomScriptsFolder, notOurFolder+`.\NAME`),
}

// commandLineSlips are for Custom Script's command on Windows.
var commandLineSlips = append(slices.Clip(windowsSlips),
	document.NewSlip(`\S\s*\n\s*\S`, "has several lines, and cmd runs only the first; join them with &&, or use steps"))

func (s Step) slips() []document.Slip {
	if s.os == Windows {
		return windowsSlips
	}
	return scriptSlips
}

// windowsVariable finds a variable in a script for PowerShell or for cmd.
var windowsVariable = lazy.Compile(`(?i)\$\{?env:(\w+)|%(\w+)%`)

// secretWarnings tells of a script for Windows that names a secret which its step does not list.
func (s *Settings) secretWarnings(step Step) (warnings []string) {
	if step.os != Windows || len(s.Secrets) == 0 {
		return nil
	}
	named := map[string]bool{}
	for _, script := range step.scripts() {
		for _, match := range windowsVariable().FindAllStringSubmatch(script.text, -1) {
			named[Windows.Fold(match[1]+match[2])] = true
		}
	}
	for _, name := range slices.AppendSeq(slices.Clip(step.Secrets), maps.Keys(step.Env)) {
		delete(named, Windows.Fold(name))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Secrets)) {
		if named[Windows.Fold(name)] {
			warnings = append(warnings, fmt.Sprintf("step %q names the variable %s, which is empty unless the step lists that secret", step.Name, name))
		}
	}
	return warnings
}

func scriptWarnings(subject string, slips []document.Slip, scripts []stepScript) (warnings []string) {
	for _, slip := range slips {
		if slices.ContainsFunc(scripts, func(script stepScript) bool { return slip.Pattern.MatchString(script.text) }) {
			warnings = append(warnings, subject+" "+slip.Hint)
		}
	}
	return warnings
}
