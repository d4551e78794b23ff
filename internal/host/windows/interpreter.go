//go:build windows

package windows

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

//go:embed powershell
var wrapperFiles embed.FS

func system32(name ...string) string {
	return filepath.Join(systemRoot(), "System32", filepath.Join(name...))
}

// interpreter returns the process that runs a command in its folder.
// A script goes by its bare name, so that no folder's name has to be quoted for a shell.
func (m *machine) interpreter(c host.Command) (*exec.Cmd, error) {
	switch {
	case c.Arguments != nil:
		return program(c.Arguments[0], c.Arguments[1:]...), nil
	case c.Style == host.Line:
		return cmdWith("/C " + string(c.Script)), nil
	case c.Shell == settings.Cmd: // code page 65001 is UTF-8
		return cmdWith(`/D /Q /C ""` + system32("chcp.com") + `" 65001 >nul & call .\` + scriptName(c) + `"`), nil
	}
	powerShell, err := findPowerShell(c)
	if err != nil {
		return nil, err
	}
	wrapperFile, err := m.saveWrapper()
	args := []string{"-NoProfile", "-NonInteractive", "-InputFormat", "None", "-ExecutionPolicy", "Bypass", "-File", wrapperFile, scriptName(c)}
	if c.Style == host.Probe {
		args = append(args, "-IsProbe")
	}
	if len(c.SuccessCodes) > 0 {
		args = append(args, "-SuccessCodes", fmt.Sprint(c.SuccessCodes))
	}
	return program(powerShell, args...), err
}

func program(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	return cmd
}

// cmdWith passes the line as it is, since cmd does not read the quoting that other programs do.
func cmdWith(line string) *exec.Cmd {
	cmd := program(system32("cmd.exe"))
	cmd.SysProcAttr.CmdLine = "cmd " + line
	return cmd
}

func findPowerShell(c host.Command) (string, error) {
	if c.Shell != settings.PowerShell7 {
		return system32("WindowsPowerShell", "v1.0", "powershell.exe"), nil
	}
	for _, dir := range append(filepath.SplitList(c.Env.Get("PATH")), filepath.Join(programFiles(), "PowerShell", "7")) {
		if path := filepath.Join(dir, "pwsh.exe"); filepath.IsAbs(path) && durable.Exists(path) {
			return path, nil
		}
	}
	return "", failure.New(failure.CannotStart, `Install PowerShell 7 in an earlier step, or use "shell": "powershell".`,
		"its shell is pwsh, and there is no pwsh.exe on the PATH or under %s", programFiles())
}

// saveWrapper writes each of its files anew that is another version's.
func (m *machine) saveWrapper() (path string, err error) {
	if err := durable.MkdirUnsynced(m.RunDir(), 0o711); err != nil {
		return "", err
	}
	for _, name := range []string{"rewrite.ps1", "wrapper.ps1"} {
		path = filepath.Join(m.RunDir(), name)
		wanted, _ := wrapperFiles.ReadFile("powershell/" + name) // it is embedded
		if present, _ := os.ReadFile(path); !bytes.Equal(present, wanted) {
			err = errors.Join(err, durable.WriteFile(path, wanted, 0o600))
		}
	}
	return path, err
}
