package settings_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// parseFor applies the rules for new settings too.
func parseFor(os settings.OS, public, protected string) (*settings.Settings, error) {
	s, err := settings.Parse(settings.Sections{Public: []byte(public), Protected: []byte(protected), OS: os})
	if err != nil {
		return nil, err
	}
	return s, s.CheckNew(s.Steps)
}

func mustParseFor(t *testing.T, os settings.OS, public, protected string) *settings.Settings {
	t.Helper()
	s, err := parseFor(os, public, protected)
	if err != nil {
		t.Fatalf("for %s: %.200s\n%v", os, public, err)
	}
	return s
}

// pathPlaces has settings for each key that takes an absolute path.
var pathPlaces = []string{
	step("") + "workDir: PATH",
	step("") + "caCertificates: [PATH]",
	step("") + "kubernetes: {kubeconfig: PATH}",
	step("") + "kubernetes: {hold: taint, tokenFile: PATH}",
	step("waitFor: [PATH]"),
	"steps: [{name: a, write: {PATH: text}}]",
	"steps: [{name: a, pull: [{image: acct.azurecr.io/a, extract: {a.exe: PATH}}]}]",
}

func TestEachPathIsJudgedForTheTarget(t *testing.T) {
	for path, fault := range map[string]string{
		`C:\Tools\a.txt`:                  "",
		`d:/Program Files (x86)/Zürich/a`: "",
		`C:\mixed/slashes\.config`:        "",
		`C:\console\com10`:                "",
		`/etc/a`:                          `such as C:\Tools\app`,
		`\Tools\a`:                        `such as C:\Tools\app`,
		`a\b`:                             `such as C:\Tools\app`,
		`C:a`:                             "a backslash after the drive's letter",
		`\\server\share\a`:                "network share",
		`\\?\C:\a`:                        "device path",
		`//./pipe/a`:                      "device path",
		`%ProgramData%\a`:                 "no variable is filled in",
		`$env:TEMP\a`:                     "no variable is filled in",
		"C:\temp":                         "each backslash twice",
		"C:\\a\new":                       "each backslash twice",
		`C:\a.txt:stream`:                 "allows in no name",
		`C:\*\a`:                          "allows in no name",
		`C:\a\nul`:                        "for a device",
		`C:\Com1.tar.gz\a`:                "for a device",
		`C:\CONOUT$`:                      "for a device",
		`C:\a.\b`:                         "ends in a dot or a space",
		`C:\a `:                           "ends in a dot or a space",
	} {
		for _, place := range pathPlaces {
			public := strings.Replace(place, "PATH", quote(path), 1)
			_, err := parseFor(settings.Windows, public, "")
			if (err == nil) != (fault == "") || err != nil && !strings.Contains(err.Error(), fault) {
				t.Errorf("%s\ngot %v, want %q", public, err, fault)
			}
			if _, err = parseFor(settings.Linux, public, ""); fault == "" {
				if problems, _ := errors.AsType[settings.Problems](err); !problems.LookLikeWindows() {
					t.Errorf("%s\nfor Linux: %v", public, err)
				}
			}
		}
	}
}

func TestWhatWindowsRefuses(t *testing.T) {
	const secrets = "secrets: {TOKEN: a, token: b}"
	for public, want := range map[string][]string{
		step("user: app"): {"steps[0].user: is not for Windows"},
		step("waitFor: [package-lock, Cloud-Init]"):                    {"steps[0].waitFor[1]: cannot be cloud-init"},
		"steps: [{name: a, packages: git}]":                            {"steps[0].packages: is not for Windows"},
		"steps: [{name: a, pull: acct.azurecr.io/a, runtime: podman}]": {"steps[0].runtime: can only be"},
		step("") + "kubernetes: {hold: kubelet}":                       {"kubernetes.hold: cannot be kubelet on Windows"},
		step("") + "kubernetes: {}":                                    nil,

		step("shell: CMD"):  nil,
		step("shell: bash"): {"steps[0].shell: must be powershell, pwsh or cmd"},
		`steps: [{name: a, shell: pwsh, write: {'C:\a': b}}]`:          {"steps[0].shell: goes with run or undo"},
		`steps: [{name: a, shell: pwsh, write: {'C:\a': b}, undo: c}]`: nil,

		`steps: [{name: a, write: {'C:\a': {content: b, mode: "0600", owner: c, group: d}}}]`: {
			`steps[0].write[C:\a].mode: is not for Windows`, `steps[0].write[C:\a].owner: is not`, `steps[0].write[C:\a].group: is not`,
		},
		`steps: [{name: a, write: {'C:\a': b, 'c:/A': c}}]`:                                         {"steps[0].write[c:/A]: has the same name"},
		`steps: [{name: a, write: {'C:\a': b, 'C:\A\b': c}}]`:                                       {`steps[0].write[C:\a]: has the name of a folder`},
		`steps: [{name: a, write: {'C:\a': b}}, {name: b, write: {'c:/A': c}}]`:                     {"steps[1].write[c:/A]: is written by steps[0] too"},
		`steps: [{name: a, write: {'C:\a\': b, 'C:\b\..\c': d}}]`:                                   {`steps[0].write[C:\a\]: must be a file's path`, `steps[0].write[C:\b\..\c]: must have no`},
		"steps:\n- name: a\n  write:\n    C:\\a: b\n    C:\\b:\n":                                   {`steps[0].write[C:\b]: has nothing under it`},
		`steps: [{name: a, pull: [{image: acct.azurecr.io/a, extract: {a/: 'C:\'}}]}]`:              {`steps[0].pull[0].extract: the destination of "a/" must be an absolute path other than a drive's root`},
		`steps: [{name: a, pull: [{image: acct.azurecr.io/a, extract: {a: 'C:\x', b: 'c:/X/y'}}]}]`: {`steps[0].pull[0].extract: the destination of "b" is, holds`},

		step("files: [{uri: " + blob + `a, name: '..\a'}]`):       {"steps[0].files[0].name: has a backslash"},
		step("files: [{uri: " + blob + "a, name: 'C:a'}]"):        {"steps[0].files[0].name: has one of"},
		step("files: [{uri: " + blob + "a, name: aux/a}]"):        {"steps[0].files[0].name: has a name that Windows keeps"},
		step("files: " + blob + "..%5Ca"):                         {"steps[0].files[0]: has a URL that does not end in a file name"},
		step("files: [" + blob + "a.ps1, " + blob + "sub/A.PS1]"): {"steps[0].files[1]: has the same name"},
		"steps: [{name: nul, run: a}, {name: b., run: a}]":        {"steps[0].name: names the step's folder too", "steps[1].name: names the step's folder too"},

		step("env: {PATH: a, Path: b}"):                       {"steps[0].env.Path: differs only in case"},
		step("env: {Token: a}, secrets: TOKEN"):               {"steps[0].secrets[0]: differs only in case"},
		step("secrets: [TOKEN, token]"):                       {"steps[0].secrets[1]: differs only in case"},
		step("env: {afterboot_step: a, Afterboot_Output: b}"): {"steps[0].env.Afterboot_Output: is reserved", "steps[0].env.afterboot_step: is reserved"},
		step("env: {A: " + strings.Repeat("ü", 32765) + "}"):  nil,
		step("env: {A: " + strings.Repeat("a", 32766) + "}"):  {"steps[0].env.A: is longer than the 32,767 characters"},
		step("successCodes: [194, 4294967296]"):               {"steps[0].successCodes[1]: must be a whole number", "steps[0].successCodes[0]: cannot be 194"},

		"script: " + encoded("dir"):                                         {"script: is only in Custom Script for Linux"},
		"commandToExecute: " + strings.Repeat("a", 8192):                    {"commandToExecute: is longer than the 8,191 characters"},
		"{commandToExecute: a, skipDos2Unix: true}":                         nil,
		"{commandToExecute: a, fileUris: " + blob + "a/%2E%2E/%2E%2E/b}":    {"fileUris[0]: must have no"},
		"{commandToExecute: a, fileUris: " + blob + "..%5C..%5Cb}":          {"fileUris[0]: must have no"},
		"{commandToExecute: a, fileUris: https://h.example/..%5Cb}":         {"fileUris[0]: has a backslash"},
		"{commandToExecute: a, fileUris: " + blob + "con/a}":                {"fileUris[0]: has a name that Windows keeps"},
		"{commandToExecute: a, fileUris: [" + blob + "a, " + blob + "A/b]}": {"fileUris[1]: needs a folder with the name of fileUris[0]"},
	} {
		_, err := parseFor(settings.Windows, public, secrets)
		wantProblems(t, err, want...)
	}
}

func TestWindowsSettingsComeOutInOneForm(t *testing.T) {
	s := mustParseFor(t, settings.Windows, `steps:
- {name: a, run: b, successCodes: [3010, -2147024891, 0x80070005, 4294967295]}
- name: b
  pull: [{image: acct.azurecr.io/a, extract: {'C:\bin\a.exe': 'D:\My Tools\', 'lib\': 'D:\x\..\lib\'}}]
- name: c
  write: {'C:\a\plain.txt': a, 'C:\a\secret.txt': '{{ secrets.TOKEN }}', 'C:\a\tool.exe': {uri: `+blob+`x}}
`, "secrets: {TOKEN: a}")
	written := s.Steps[2].Write
	for _, d := range []string{
		cmp.Diff([]int{3010, 0x80070005, 0x80070005, 0xFFFFFFFF}, s.Steps[0].SuccessCodes),
		cmp.Diff(map[string]string{"/bin/a.exe": "D:/My Tools/", "/lib": "D:/lib"}, s.Steps[1].Pull[0].Extract),
		cmp.Diff([]string{"0644", "0600"}, []string{written[`C:\a\plain.txt`].Mode, written[`C:\a\secret.txt`].Mode}),
		cmp.Diff([]settings.File{{URI: blob + "x", Name: "tool.exe"}}, s.Steps[2].Downloads()),
	} {
		if d != "" {
			t.Error(d)
		}
	}
}

const bothSystems = `steps:
  - name: tools
    if: {os.type: linux}
    packages: jq
  - name: motd
    unless: {OS.Type: "win*"}
    write:
      /etc/motd: {content: Zürich, mode: "0644"}
  - name: banner
    if: {os.type: Windows, vm.size: "*"}
    write:
      C:\ProgramData\banner.txt: Zürich
  - name: install
    unless: {os.type: linux}
    shell: cmd
    successCodes: 3010
    waitFor: C:\AzureData\provision.complete
    run: |
      cd C:\new
      setup.exe /quiet
`

func TestAStepIsJudgedForTheSystemThatItsConditionNames(t *testing.T) {
	if d := diff(mustParseFor(t, settings.Linux, bothSystems, ""), mustParseFor(t, settings.Windows, bothSystems, "")); d != "" {
		t.Error(d)
	}
	for _, os := range []settings.OS{settings.Linux, settings.Windows} {
		_, err := parseFor(os, step("if: {os.type: windows}, user: app"), "")
		wantProblems(t, err, "steps[0].user: is not for Windows")
		_, err = parseFor(os, step("if: {os.type: linux}, shell: cmd, successCodes: 3010"), "")
		wantProblems(t, err, "steps[0].successCodes[0]: must be a whole number from 0 to 255", "steps[0].shell: is for Windows")
	}
	for _, mayApply := range []string{`if: {os.type: "*"}`, "if: {os.type: [linux, windows]}", "unless: {os.type: linux, vm.zone: 1}", "if: {os.distro: windows}"} {
		_, err := parseFor(settings.Linux, step(mayApply+", shell: cmd"), "")
		wantProblems(t, err, "steps[0].shell: is for Windows")
	}
}

func TestAStepForWindowsNeverKeepsLinuxSettingsInForceFromOpening(t *testing.T) {
	for _, keys := range []string{
		"run: a, user: app, waitFor: [cloud-init, /a], env: {a: b, A: c, afterboot_step: d, LONG: " + strings.Repeat("a", 40_000) + "}",
		"run: a, files: [" + blob + "a, " + blob + "A, " + blob + "a:b, {uri: " + blob + "b, name: nul}]",
		"packages: git",
		"write: {/etc/a: {content: b, owner: c}, /etc/A: d}",
		`pull: [{image: acct.azurecr.io/a, extract: {/a: /a, /b: /A, 'c\d': /c, c/d: /d}}], runtime: podman`,
	} {
		s := mustParse(t, "steps: [{name: aux, if: {os.type: windows}, "+keys+"}]", "")
		if s.CheckNew(s.Steps) == nil {
			t.Errorf("%.80s passes as new", keys)
		}
	}
}

func TestTheTargetReachesListsIncludesFactsAndRendering(t *testing.T) {
	const list = `[{name: a, write: {'C:\a': b}}]`
	if _, err := mustParseFor(t, settings.Windows, "stepsFrom: "+blob+"a", "").ParseSteps([]byte(list)); err != nil {
		t.Errorf("stepsFrom: %v", err)
	}
	for _, public := range []string{list, "steps: " + list} {
		rendered, err := settings.Render(settings.Sections{Public: []byte(public), OS: settings.Windows}, settings.RenderOptions{})
		if err != nil || !strings.Contains(string(rendered.Public), `"C:\\a": "b"`) {
			t.Errorf("render: %s, %v", rendered.Public, err)
		}
	}

	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "windows.yaml"), list)
	writeFile(t, filepath.Join(dir, "mixed.yaml"), "steps: [{include: windows.yaml, if: {os.type: windows}}]")
	writeFile(t, filepath.Join(dir, "lacking.yaml"), "steps: [{include: windows.yaml}, {name: b, run: {file: none.ps1}}]")
	sections, err := settings.ReadFiles(filepath.Join(dir, "mixed.yaml"), "")
	if _, parseErr := settings.Parse(sections); err != nil || parseErr != nil {
		t.Errorf("include: %v, %v", err, parseErr)
	}
	_, err = settings.ReadFilesFor(settings.Windows, filepath.Join(dir, "lacking.yaml"), "")
	wantProblems(t, err, "steps[1].run: cannot read")

	s := mustParseFor(t, settings.Windows, step("files: '"+blob+"{{ tags.a }}'"), "")
	_, err = s.Fill(s.Steps[0], fact.Values{"tags.a": "a.txt:stream"})
	wantFailure(t, err, failure.FactUnusable, "Windows")

	node := settings.Sections{Public: []byte(`kubernetes: {kubeconfig: 'c:\k\config'}`), OS: settings.Windows}
	if node.Kubernetes() == nil || node.ForOtherLists().Kubernetes == nil {
		t.Error("the kubernetes key of unusable settings is judged for Linux")
	}
}

func TestScriptsForWindowsGetWarningsOfTheirOwn(t *testing.T) {
	run := func(script, keys string) string {
		return "steps: [{name: a, run: " + quote(script) + ", " + keys + "}]"
	}
	for public, want := range map[string]string{
		run("$TOKEN2 = 1; echo $TOKEN", ""):          "",
		run("Write-Host “hello” –NoNewline", ""):     "",
		run("#!/usr/bin/env pwsh\necho 1", ""):       "",
		run("C:\ncd \\", "shell: cmd"):               "",
		run("echo $env:token", "secrets: TOKEN"):     "",
		run("echo ${Env:Token}", ""):                 "unless the step lists that secret",
		run("echo %TOKEN%", "shell: cmd"):            "unless the step lists that secret",
		run("#!/bin/bash\nls", ""):                   "Windows does not follow",
		run("& C:\tools", ""):                        "each backslash twice",
		"commandToExecute: " + quote("a.cmd\r\n"):    "",
		"commandToExecute: " + quote("a.cmd\nb.cmd"): "only the first",
		`commandToExecute: C:\Packages\Plugins\Microsoft.Compute.CustomScriptExtension\1.10.15\Downloads\0\a.cmd`: "own download folder",
	} {
		s := mustParseFor(t, settings.Windows, public, "secrets: {TOKEN: a}")
		if got := strings.Join(s.Warnings(s.Steps), "\n"); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", public, got, want)
		}
	}
}

func TestOnWindowsABlobKeepsItsPathAfterTheContainer(t *testing.T) {
	const account = "https://acct.blob.core.windows.net/"
	uris := []string{
		account + "c/scripts/A.ps1", account + "c/top.ps1?sig=a/b", account + "d/scripts/a.ps1", account + "c/my%20app//lib%2Fb.psm1",
		account + "root.ps1", "https://stack.example/c/sub/c.ps1", "https://raw.githubusercontent.com/owner/repo/main/scripts/d.ps1",
	}
	for os, want := range map[settings.OS]string{
		settings.Windows: "top.ps1|scripts/a.ps1|my app/lib/b.psm1|root.ps1|sub/c.ps1|d.ps1",
		settings.Linux:   "A.ps1|top.ps1|a.ps1|b.psm1|root.ps1|c.ps1|d.ps1",
	} {
		s := mustParseFor(t, os, "commandToExecute: a\nstorageEndpoints: https://stack.example\nfileUris:\n- "+strings.Join(uris, "\n- "), "")
		var names []string
		for _, file := range s.CustomScriptFiles() {
			names = append(names, file.Name)
		}
		if got := strings.Join(names, "|"); got != want {
			t.Errorf("%s: got %s", os, got)
		}
	}
}

func TestWindowsSettingsMeanTheSameHoweverTheyWereSaved(t *testing.T) {
	want := mustParseFor(t, settings.Windows, bothSystems, "")
	rendered, err := settings.Render(settings.Sections{Public: []byte(bothSystems), OS: settings.Windows}, settings.RenderOptions{})
	if err != nil {
		t.Fatal(err)
	}
	agents := `{"runtimeSettings": [{"handlerSettings": {"publicSettings": ` + string(rendered.Public) + "}}]}\n"
	crlf := replacing("\n", "\r\n")
	for name, save := range map[string]func(string) string{
		"Notepad":             crlf,
		"Out-File with utf8":  func(text string) string { return savedAs(unicode.UTF8BOM)(crlf(text)) },
		"PowerShell's > sign": func(text string) string { return wide(crlf(text)) },
	} {
		envelope, err := settings.ParseEnvelope("0.settings", []byte(save(agents)))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for _, public := range []string{save(bothSystems), save(string(rendered.Public)), string(envelope.Public)} {
			if d := diff(want, mustParseFor(t, settings.Windows, public, "")); d != "" {
				t.Errorf("%s: %s", name, d)
			}
		}
	}
}

func TestABackslashWithinDoubleQuotesIsNamed(t *testing.T) {
	for _, public := range []string{`{"workDir": "C:\Work", "steps": [{"name": "a", "run": "b"}]}`, step("") + `workDir: "C:\Work"`, step("") + `workDir: "C:\Users"`,
		step("") + `workDir: "C:\Program Files"`} {
		if _, err := parseFor(settings.Windows, public, ""); err == nil || !strings.Contains(err.Error(), "backslash") || strings.Contains(err.Error(), "drive's letter") {
			t.Errorf("%s: got %v", public, err)
		}
	}
}
