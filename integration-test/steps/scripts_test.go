//go:build integration

package steps

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

// These tests are about how a script is started, and about its own file.

// inEachSection runs a test with its settings in the public section, and with them in the protected one.
func inEachSection(t *testing.T, test func(t *testing.T, section func(string) bed.Settings)) {
	t.Parallel()
	for name, section := range map[string]func(string) bed.Settings{
		"public":    func(text string) bed.Settings { return bed.Settings{Public: text} },
		"protected": func(text string) bed.Settings { return bed.Settings{Protected: text} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, section)
		})
	}
}

func customScript(text string) string {
	return "script: " + base64.StdEncoding.EncodeToString([]byte(text))
}

func TestAFailureInAPipelineFailsARunButNotAProbe(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	s := v.Deploy(bed.Settings{Public: "steps: [{name: a, run: 'curl -fsS " + server.URL + " | bash'}]"})
	bed.WantFailure(t, s, failure.CommandFailed, "exited with status 22")

	s = v.Deploy(bed.Settings{Public: "steps: [{name: a, run: 'yes | head -1'}]"})
	bed.WantFailure(t, s, failure.CommandFailed, "141", "SIGPIPE", "set +o pipefail")

	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps: [{name: a, run: mark, check: 'yes | grep -q y', verify: 'yes | grep -q y'}]"}))
	v.WantMarks()
}

func TestAnInterpretersLineCountsAfterBlankSpace(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: `steps:
- {name: a, run: "\n#!/usr/bin/perl\nsystem('mark', 'perl');"}
- {name: b, run: mark, check: " \r\n\t#!/usr/bin/env perl\r\nexit(0 * 1);"}`}))
	v.WantMarks("perl")
}

func TestAScriptFindsItsNeighboursAsASavedOneDoes(t *testing.T) {
	inEachSection(t, func(t *testing.T, section func(string) bed.Settings) {
		v := bed.NewVM(t)
		store := bed.NewBlobStore(t, v.Machine.Metadata)
		store.Put("helper.py", []byte("import os\ndef mark(word): os.system('mark ' + word)\n"))
		python := func(word string) string { return "#!/usr/bin/env python3\nimport helper\nhelper.mark('" + word + "')" }
		bed.WantSuccess(t, v.Deploy(section(store.Steps(fmt.Sprintf(`[
			{name: a, files: URL/helper.py, run: %q, verify: %q},
			{name: b, files: URL/helper.py, run: 'test -e "$(dirname "$(readlink -f "$0")")/helper.py"; rm "$0"; mark'}]`,
			python("run"), python("verify"))).Public)))
		bed.WantSuccess(t, v.Deploy(section(fmt.Sprintf("%sfileUris: [%shelper.py]\nmanagedIdentity: {}\n%s", store.Settings, store.URL, customScript(python("script"))))))
		v.WantMarks("run", "verify", "b", "script")
	})
}

func TestAScriptCanStartItselfAgainAfterItsStepHasEnded(t *testing.T) {
	t.Parallel()
	const again = `if [ "${1-}" = rest ]; then mark "$2"; else (hold; nohup "$0" rest WORD) >/dev/null 2>&1 & fi`
	for kind, settings := range map[string]string{
		"steps":  fmt.Sprintf("steps: [{name: a, run: %q}, {name: b, run: 'true'}]", "#!/bin/sh\n"+again),
		"script": customScript(again),
	} {
		t.Run(kind, func(t *testing.T) {
			inEachSection(t, func(t *testing.T, section func(string) bed.Settings) {
				v := bed.NewVM(t)
				v.MountDisk("run", unix.MS_NOEXEC)
				v.Send(section(settings))
				bed.WantSuccess(t, v.Await(sim.Final))
				v.Release()
				v.AwaitMarks("WORD")
			})
		})
	}
}

func TestAProtectedScriptNeverReachesTheDisk(t *testing.T) {
	t.Parallel()
	const text = "cp -a . ../copy; mark; hold # words that no disk may hold"
	for kind, settings := range map[string]string{
		"script":           customScript(text),
		"commandToExecute": fmt.Sprintf("commandToExecute: %q", text),
		"run":              fmt.Sprintf("steps: [{name: customScript, run: %q}]", text),
		"check":            fmt.Sprintf("steps: [{name: customScript, run: 'true', check: %q}]", text),
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			v.Send(bed.Settings{Protected: settings})
			v.AwaitMarks("customScript")
			bed.Must(t, v.Machine.PowerCut())
			for name, stamp := range stampsUnder(t, v.Machine.Root) {
				if strings.Contains(stamp, text) {
					t.Errorf("it is in %s", name)
				}
			}
		})
	}
}

func TestUnderSystemdAProtectedScriptIsItsUsersAloneAndLeavesNoMount(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Run("mount -o remount,noexec /run")
	g.Enable(bed.Settings{Protected: `steps:
- {name: a, user: nobody, run: 'test "$(dirname "$(readlink -f "$0")")" = "$PWD"; if [ -z "${1-}" ]; then "$0" again; else mark; fi'}
- {name: b, user: daemon, run: 'if cat /run/afterboot/.afterboot-mount/a/.afterboot-script/.afterboot-script; then mark exposed; fi'}`})
	bed.WantSuccess(t, g.Finish())
	g.WantMarks("a")
	if left := g.Run("grep /var/lib/afterboot /proc/mounts || true"); left != "" {
		t.Errorf("still mounted: %s", left)
	}
	g.Run("cd " + nspawn.HandlerDir + "; ConfigSequenceNumber=0 bin/afterboot uninstall; test ! -e /run/afterboot")
}
