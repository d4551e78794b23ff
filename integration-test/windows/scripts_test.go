//go:build integration

package windows

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

// logOf returns a step's output as `afterboot logs` prints it.
func logOf(v *wine.VM, step string) string {
	return strings.TrimSpace(strings.ReplaceAll(v.Afterboot("logs", step).Output, "\r\n", "\n"))
}

func TestAFailingScriptStopsWhereItFailsAndSaysWhy(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	s := v.Deploy(bed.Settings{Public: `
steps:
- {name: cmdlet, continueOnError: true, run: "mark cmdlet\nGet-Item C:\\nothing\nmark too-far"}
- {name: program, continueOnError: true, shell: pwsh, run: "mark program\ncmd /c exit 1603\nmark too-far"}
- {name: batch, shell: cmd, run: "mark batch\nexit /b 70000"}
- {name: last, shell: cmd, run: mark too-far}
`})
	bed.WantFailure(t, s, failure.CommandFailed, "status 70000")
	v.WantMarks("cmdlet", "program", "batch")
	if shown := bed.ShowStatus(s); !bed.ContainsAll(shown, "exited with status 1603", `Cannot find path 'C:\nothing'`, "at line 2") {
		t.Error(shown)
	}
}

func TestAnInstallersCodesBringARebootAndOnly194AnotherRun(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	s := v.Deploy(bed.Settings{Public: `
steps:
- {name: needs, run: "mark; exit 3010", verify: "Add-Content $env:AFTERBOOT_OUTPUT a=1; mark verified"}
- {name: waived, shell: cmd, run: mark & exit 3010, successCodes: [3010]}
- {name: begins, shell: cmd, run: mark & exit 1641, reboot: later}
- {name: twice, shell: cmd, run: "mark\nif exist half exit 0\necho.> half\nexit 194"}
- {name: calm, shell: cmd, run: mark, reboot: ifRequired}
- name: pending
  shell: cmd
  reboot: ifRequired
  run: mark & reg add "HKLM\SOFTWARE\Microsoft\Windows\CurrentVersion\Component Based Servicing\RebootPending" /f
`})
	bed.WantSuccess(t, s)
	v.WantMarks("needs", "verified", "waived", "begins", "twice", "twice", "calm", "pending")
	if v.Reboots() != 3 {
		t.Errorf("%d reboots, want one each for needs, twice and pending", v.Reboots())
	}
}

func TestNoRebootComesBeforeSetupHasFinished(t *testing.T) {
	t.Parallel()
	const setup = `SOFTWARE\Microsoft\Windows\CurrentVersion\Setup\State`
	v := wine.NewVM(t)
	v.SetValue(setup, "ImageState", "IMAGE_STATE_UNDEPLOYABLE")
	v.Send(bed.Settings{Public: `steps: [{name: one, shell: cmd, run: mark, reboot: after}, {name: two, shell: cmd, run: mark}]`})
	v.Await(bed.WaitingFor("setup has finished"))
	if v.RebootAsked() || v.Reboots() > 0 {
		t.Fatal("it has rebooted")
	}
	v.SetValue(setup, "ImageState", "IMAGE_STATE_COMPLETE")
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("one", "two")
}

func TestATimeoutEndsGrandchildrenButADaemonLivesOnAndKeepsItsLog(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	v.WriteFile(`C:\daemon.cmd`, "@echo off\r\nhold\r\necho late %TOKEN%\r\nmark daemon\r\n")
	daemon := `{name: daemon, secrets: [TOKEN], run: '& $env:ComSpec /c start /b cmd /c C:\daemon.cmd; "early"'}`
	const protected = `secrets: {TOKEN: open-sesame}`
	v.Send(bed.Settings{Public: "steps: [" + daemon + "]", Protected: protected})
	bed.WantSuccess(t, v.Await(sim.Final))
	var daemons []int
	bed.Eventually(t, func() error {
		if daemons = v.Processes("hold"); daemons == nil || v.Service().Running {
			return fmt.Errorf("the daemons are %v, the service is %+v", daemons, v.Service())
		}
		return nil
	})

	// The middle one of three generations ends at once, so no tree of processes leads to the last.
	const hangs = `{name: hangs, shell: cmd, timeout: 10s, run: "cmd /c start /b hold\nmark started\nhold"}`
	v.Send(bed.Settings{Public: "steps: [" + daemon + ", " + hangs + "]", Protected: protected})
	bed.WantFailure(t, v.Await(sim.Final), failure.TimedOut)
	v.WantMarks("started")
	if left := v.Processes("hold"); len(daemons) != 1 || len(left) != 1 || left[0] != daemons[0] {
		t.Errorf("the daemon was %v, and now there are %v", daemons, left)
	}

	v.Release()
	v.AwaitMarks("started", "daemon")
	v.AwaitIdle()
	if got := logOf(v, "daemon"); got != "early\nlate [redacted]" {
		t.Errorf("its log has %q", got)
	}
}

func inUTF16(text string) (wide []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	return wide
}

func TestTextAndPathsArriveWhole(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	s := v.Deploy(bed.Settings{Public: `
workDir: C:\My Work & Co\größe
steps:
- name: say
  env: {WORDS: 'Grüße, "世界" $HOME %OS% 😀'}
  run: |
    Write-Output $env:WORDS
    Write-Host 'ĉu ŝi?'
    Set-Content -LiteralPath "$PSScriptRoot\made here.txt" -Value $PWD.Path
    'city=Zürich' | Out-File -LiteralPath $AFTERBOOT_OUTPUT -Append -Encoding Unicode
- name: hear
  shell: cmd
  env: {city: "{{ steps.say.city }}"}
  run: |
    echo %CITY%
    type "%~dp0..\say\made here.txt" >nul && mark
`})
	bed.WantSuccess(t, s)
	v.WantMarks("hear")
	if got := logOf(v, "say"); got != "Grüße, \"世界\" $HOME %OS% 😀\nĉu ŝi?" {
		t.Errorf("PowerShell printed %q", got)
	}
	if got := logOf(v, "hear"); got != "Zürich" {
		t.Errorf("cmd printed %q", got)
	}
	if got := v.ReadFile(`C:\My Work & Co\größe\afterboot-work\say\made here.txt`); !strings.Contains(got, `My Work & Co\größe\afterboot-work\say`) {
		t.Errorf("it ran in %q", got)
	}
}

func TestASecretIsInNoOutputAndNoScriptWithOneOutlastsItsAttempt(t *testing.T) {
	t.Parallel()
	const secret, password = "pä55-世-wörd", "Tr0ub4dor-and-3"
	v := wine.NewVM(t)
	v.Send(bed.Settings{Protected: `
secrets: {TOKEN: ` + secret + `}
steps:
- name: tell
  secrets: [TOKEN]
  run: |
    $password = '` + password + `'
    "narrow $env:TOKEN $password"
    $bytes = [Text.Encoding]::Unicode.GetBytes("wide $env:TOKEN $password")
    [Console]::OpenStandardOutput().Write($bytes, 0, $bytes.Length)
    mark
    hold
    throw "failed with $env:TOKEN"
`})
	holders := func() (files []string) {
		for _, name := range bed.FilesUnder(t, v.Path(wine.Home)) {
			content, _ := os.ReadFile(filepath.Join(v.Path(wine.Home), name)) // a folder has none
			for _, text := range []string{secret, password, "wörd"} {
				if bytes.Contains(content, []byte(text)) || bytes.Contains(content, inUTF16(text)) {
					files = append(files, name)
				}
			}
		}
		return files
	}
	v.AwaitMarks("tell")
	if got := holders(); len(got) != 1 || !strings.HasSuffix(got[0], ".ps1") {
		t.Errorf("while it runs, the secrets are in %q, want the script alone", got)
	}
	v.Release()
	s := v.Finish()
	bed.WantFailure(t, s, failure.CommandFailed)
	const want = "narrow [redacted] [redacted]\nwide [redacted] [redacted]Error: failed with [redacted]\n  at line 7"
	if got := logOf(v, "tell"); got != want || strings.Contains(bed.ShowStatus(s), password) || holders() != nil {
		t.Errorf("the log has %q, the secrets are in %q, and the status is %s", got, holders(), bed.ShowStatus(s))
	}
}

func TestAProtectedScriptThatAResetCutsOffIsGoneAfterTheBoot(t *testing.T) {
	t.Parallel()
	const script = wine.StateDir + `\work\cut\.afterboot-script.cmd`
	v := wine.NewVM(t)
	v.Send(bed.Settings{Protected: `steps: [{name: cut, shell: cmd, onInterrupt: fail, run: mark & hold}]`})
	v.AwaitMarks("cut")
	wasThere := v.Exists(script)
	v.Reset()
	bed.WantFailure(t, v.Await(sim.Final), failure.Interrupted)
	if !wasThere || v.Exists(script) {
		t.Errorf("the script was there before the reset: %t, and after it: %t", wasThere, v.Exists(script))
	}
}

func TestALaterStepFindsWhatAnEarlierHasPutOnThePathAndAnUndoKeepsItsShell(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	v.WriteFile(`C:\New Tools\tool.cmd`, "@mark tool\r\n")
	const install = `
steps:
- name: install
  run: '[Environment]::SetEnvironmentVariable("Path", "$env:Path;C:\New Tools", "Machine")'
  check: Test-Path C:\nothing
`
	bed.WantFailure(t, v.Deploy(bed.Settings{Public: install}), failure.CheckFailed, "it ran, but")
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: `steps: [{name: use, shell: cmd, run: tool, undo: mark undone-%AFTERBOOT_STEP%}]`}))
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: `steps: [{name: other, shell: cmd, run: mark}]`}))
	v.WantMarks("tool", "undone-use", "other")
}
