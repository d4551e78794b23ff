//go:build windows

package windows

import (
	"testing"

	"github.com/afterboot/afterboot/internal/host"
)

type scriptCase struct {
	script  string
	code    int
	printed string
}

func runCases(t *testing.T, style host.Style, cases map[string]scriptCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			exit, printed := newBench(t).run(host.Command{Script: []byte(c.script), Style: style, SuccessCodes: []int{0x80070006, 33}})
			if exit.Code != c.code || exit.NeedsReboot != (c.code == 3010) || printed != c.printed {
				t.Errorf("%+v with %q, want %d with %q", exit, printed, c.code, c.printed)
			}
		})
	}
}

func TestPowerShellStopsAtItsFirstErrorAndKeepsTheCode(t *testing.T) {
	runCases(t, host.Work, map[string]scriptCase{
		"text":                {"'é 世界 😀'\nWrite-Host ü\n[Console]::Error.WriteLine('ß')", 0, "é 世界 😀\nü\nß"},
		"its own folder":      {"(Get-Item -LiteralPath $PSScriptRoot).Name; (Get-Item -LiteralPath .).Name", 0, "a step's [földer] & 100%\na step's [földer] & 100%"},
		"a table before exit": {"[pscustomobject]@{ Key = 'value' }; exit 7", 7, "Key\n---\nvalue"},
		"exit":                {"'a'; exit 3010; 'b'", 3010, "a"},
		"an HRESULT":          {"exit -2147024891", 0x80070005, ""},
		"the host's exit":     {"$host.SetShouldExit(5)", 5, ""},
		"throw":               {"cmd /c `\n echo a\nthrow 'no'\n'b'", 1, "a\nError: no\n  at line 3"},
		"a cmdlet's error":    {"Write-Error no\n'b'", 1, "Error: no\n  at line 1"},
		"a syntax error":      {"'a'\nif (", 1, "Error: Missing condition in if statement after 'if ('.\n  at line 2"},
		"a question":          {"Read-Host name; 'b'", 1, "Error: PowerShell is in NonInteractive mode. Read and Prompt functionality is not available.\n  at line 1"},
	})
}

func TestAProgramThatFailsEndsItsScript(t *testing.T) {
	const then, failed = "\ncmd /c echo too far", "Error: cmd.exe exited with 5\n  at "
	runCases(t, host.Work, map[string]scriptCase{
		"alone":                      {"'a'\ncmd /c exit 5 # why" + then, 5, "a\n" + failed + "line 2"},
		"in a nested function":       {"function f { function g { return cmd /c exit 5 }; g }\nfunction h { $LASTEXITCODE }\nf" + then, 5, failed + "g, line 1\n  at f, line 1\n  at line 3"},
		"in a pipeline":              {"& $env:ComSpec /c exit 5 2>$null | Out-Null" + then, 5, failed + "line 1"},
		"in an expression":           {`$v = "$(cmd /c exit 5)".Trim()` + then, 5, failed + "line 1"},
		"in a loop":                  {"5, 0 | % { cmd /c exit $_ }", 5, failed + "line 1\n  at line 1"},
		"before one that is judged":  {"cmd /c exit 5\ncmd /c exit 0; if ($LASTEXITCODE) { throw }", 5, failed + "line 1"},
		"whose code is only printed": {"cmd /c exit 5\n\"code $($LASTEXITCODE)\"; Write-Host $LASTEXITCODE", 5, failed + "line 1"},
		"after redirections":         {"cmd /c echo a 2>$null | % { cmd /c echo $_ 2>&1 }\nfunction f { 'b' | findstr @args 2>&1 }; f b\ncmd /c exit 5" + then, 5, "a\nb\n" + failed + "line 3"},
		"behind a redirection":       {"'Write-Error no' > other.ps1\n./other.ps1 *> log" + then, 1, "Error: no\n  at <ScriptBlock>, .\\other.ps1: line 1\n  at line 2"},
		"in an earlier round":        {"foreach ($c in 5, 0) { cmd /c exit $c }\nexit $LASTEXITCODE", 5, failed + "line 1"},
		"before a function's":        {"function f { cmd /c exit 0 }\ncmd /c exit 5\nf\nexit $LASTEXITCODE", 5, failed + "line 2"},
		"with a computed name":       {"function f { Write-Host once; $env:ComSpec }\n@'\na\n'@ | & (f) /c exit 5" + then, 5, "once\n" + failed + "line 4"},
		"with a cmdlet's name":       {"'exit 5' > Install-App.ps1\n.\\Install-App" + then, 5, "Error: Install-App.ps1 exited with 5\n  at line 2"},
		"after 3010":                 {"cmd /c exit 3010\ncmd /c exit 5", 5, failed + "line 2"},
		"in another script":          {"'cmd /c exit 5' > other.ps1\n./other.ps1" + then, 5, "Error: other.ps1 exited with 5\n  at line 2"},
		"that is not installed":      {"try { nothing 2>$null } catch { 'a' }\ncmd /c exit 5" + then, 5, "a\n" + failed + "line 2"},
		"with a window":              {"Set-StrictMode -Version Latest\n$name = 'msiexec'\n& \"$name.exe\" /qn /i C:\\nothing.msi" + then, 2, "Error: msiexec.exe exited with 2\n  at line 3"},
		"with a window, captured":    {"$null = msiexec /qn /i C:\\nothing.msi" + then, 2, "Error: msiexec.exe exited with 2\n  at line 1"},
		"under Start-Process":        {"Start-Process cmd '/c exit 5' -Wait -NoNewWindow | Out-Null" + then, 5, "Error: Start-Process exited with 5\n  at line 1"},
	})
}

func TestAScriptThatSeesToItsProgramsIsLeftToIt(t *testing.T) {
	runCases(t, host.Work, map[string]scriptCase{
		"by their codes": {`cmd /c exit 1
# as robocopy
'copied'
if ($LASTEXITCODE -ge 8) { throw }
Get-Item no -ErrorAction SilentlyContinue | % { $_ }
if ($true) { cmd /c exit 1 } else { cmd /c exit 2 }
$code = $LASTEXITCODE
$all = foreach ($n in 2) { try { cmd /c exit $n } finally { }; $LASTEXITCODE }
cmd /c exit 3
if (!$?) { "$code $all" }
'cmd /c exit 1; if ($LAST' + 'EXITCODE -ge 8) { throw }' > other.ps1
./other.ps1
do { $tries++; cmd /c exit (2 - $tries) } until ($LASTEXITCODE -eq 0)
function Assert-Copy { if ($LASTEXITCODE -ge 8) { throw } }
cmd /c exit 1
mkdir made | Out-Null
Assert-Copy
cmd /c exit 1 || $null
$found = if (cmd /c exit 1 2>$null) { 'yes' }
Invoke-Command { cmd /c exit 1; if ($LASTEXITCODE -ge 8) { throw } }
if ("$(cmd /c exit 4)" -or (cmd /c exit 4)) { throw }`, 0, "copied\n1 2"},
		"by catching":        {"try { cmd /c exit 5; 'a' } catch { 'caught' }\n'b'", 0, "caught\nb"},
		"by going on":        {"$ErrorActionPreference = 'Continue'\ncmd /c exit 4\n'b'", 0, "b"},
		"by a success code":  {"cmd /c exit 3010\ncmd /c exit 33\n'b'", 3010, "b"},
		"but for the reboot": {"cmd /c exit 3010\nif ($LASTEXITCODE -notin 0, 3010) { throw }\nif ($true) { break }", 3010, ""},
		"awkward statements": {`using namespace System.IO
param($p = $(cmd /c echo p))
class C { [string] F() { return cmd /c echo c } }
$d = Data { ConvertFrom-StringData 'k = d' }
& { $h = @{}; $h['log-dir'] = 'x' }
'<html>' > setup.exe
if ($false) { .\setup.exe }
$pairs = & { , (1, 2); , (3, 4) }
$block = { , (1, 2); , (3, 4) }
$p + [C]::new().F() + $d.k + "$(cmd /c echo "s")" + $pairs.Count + (& $block).Count + { cmd /c ver }
cmd /c --% echo a;b
'function Lent { "lent" }' > lent.ps1
. ./lent.ps1
Lent`, 0, "pcds22 cmd /c ver \na;b\nlent"},
	})
}

func TestAProbeThatFindsNothingHasFailed(t *testing.T) {
	const no = "Its last line gave false, zero or nothing."
	runCases(t, host.Probe, map[string]scriptCase{
		"true":                 {"$false; Test-Path .", 0, "False\nTrue"},
		"false":                {"Test-Path nothing, .", 1, "False\nTrue\n" + no},
		"nothing":              {"Get-Command nothing -ErrorAction SilentlyContinue", 1, no},
		"no match":             {"@(cmd /c echo a) -match 'b'", 1, no},
		"zero":                 {"@().Count", 1, "0\n" + no},
		"false in a branch":    {"if ($true) { $false; break }", 1, "False"},
		"nothing in a branch":  {"try { return Get-Item nothing -ErrorAction SilentlyContinue } catch { $false }", 1, no},
		"no branch":            {"if (Test-Path nothing) { $true }", 1, no},
		"no complaint":         {"if (Test-Path nothing) { throw }", 0, ""},
		"no error":             {"Get-Item . | Out-Null", 0, ""},
		"a program that works": {"cmd /c exit 0", 0, ""},
		"one that fails":       {"cmd /c exit 3", 3, "Error: cmd.exe exited with 3\n  at line 1"},
	})
}
