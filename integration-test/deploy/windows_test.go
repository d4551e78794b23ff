//go:build integration

package deploy

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestEveryPowerShellScriptParsesAndIsFitForWindowsPowerShell(t *testing.T) {
	t.Parallel()
	var scripts []string
	for _, path := range find(t, ".", ".ps1", ".psm1") {
		scripts = append(scripts, inCheckout(t, path))
	}
	bad := map[string]string{
		"syntax.ps1":  "if (",
		"chain.ps1":   "a && b",
		"ternary.ps1": "$a ? 1 : 2",
		"null.ps1":    "$a ?? 1",
		"untyped.ps1": "function f($a) {}",
		"accent.ps1":  "'é'",
	}
	for name, text := range bad {
		scripts = append(scripts, write(t, t.TempDir(), name, text))
	}
	pwsh := filepath.Join(bed.Component(t, "powershell"), "bin", "pwsh")
	env := []string{"POWERSHELL_TELEMETRY_OPTOUT=1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1"}
	findings := run(t, env, pwsh, append([]string{"-NoProfile", "-NonInteractive", "-File", "testdata/judge.ps1"}, scripts...)...).must(t)
	for _, script := range scripts {
		if isFound := strings.Contains(findings, script+": "); isFound != (bad[filepath.Base(script)] != "") {
			t.Errorf("%s is judged wrongly by:\n%s", script, findings)
		}
	}
}

func TestRunCommandGivesTheScriptOnlyParametersThatItHas(t *testing.T) {
	t.Parallel()
	script := read(t, inCheckout(t, "examples/carrier/apply.ps1"))
	given := regexp.MustCompile(`name: '(\w+)', value`).FindAllStringSubmatch(read(t, inCheckout(t, "examples/carrier/run-command-windows.bicep")), -1)
	for _, name := range given {
		if !strings.Contains(script, "[string] $"+name[1]) {
			t.Errorf("apply.ps1 has no parameter %s", name[1])
		}
	}
	if len(given) == 0 {
		t.Error("the template gives no parameter")
	}
}

func TestWithAWindowsBinaryTheScriptsUploadOnlyWhatIsFitForWindows(t *testing.T) {
	t.Parallel()
	s, dir, binary := newShell(t), t.TempDir(), windowsReleaseOf(t)
	good := inCheckout(t, "examples/carrier/settings-windows.yaml")
	linuxOnly := write(t, dir, "settings.yaml", "steps: [{name: a, run: b, user: nobody}]")
	for _, c := range []struct {
		script, want string
		args         []string
	}{
		{"carrier/upload.sh", "user", []string{binary, linuxOnly, hooksURL}},
		{"carrier/upload.sh", "refer to Key Vault", []string{"--protected-out", filepath.Join(dir, "out.json"), binary, good, hooksURL}},
		{publishScript, "user", []string{"group", "edr", "1.2.3", binary, linuxOnly}},
	} {
		if o, calls := s.run(nil, c.script, c.args...); o.err == nil || len(calls) > 0 || !strings.Contains(o.stderr, c.want) {
			t.Errorf("%s: want an error about %q and no calls, got %+v and %q", c.script, c.want, o, calls)
		}
	}

	o, calls := s.run(nil, publishScript, "group", "edr", "1.2.3", binary, good)
	o.must(t)
	deployments := slices.DeleteFunc(calls, func(call []string) bool { return !slices.Contains(call, "--template-file") })
	if len(deployments) != 2 || !slices.Contains(deployments[0], "os=Windows") || !slices.Contains(deployments[1], "os=Windows") {
		t.Errorf("want a gallery and a version for Windows, got %q", deployments)
	}
}
