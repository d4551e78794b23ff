//go:build windows

package windows

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/host"
)

func TestAProcessIsAliveUntilItEndsThoughAHandleIsOpen(t *testing.T) {
	child := exec.Command("cmd", "/c", "pause")
	input, err := child.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer child.Wait() //nolint:errcheck // it is ended below
	defer input.Close()

	m, self := newMachine(nil), ancestors()[0]
	p, _ := inspect(child.Process.Pid)
	if !m.Alive(p.id()) || !p.isChildOf(self) || !p.runs("CMD.EXE") {
		t.Errorf("the child of %+v is known as %+v", self, p)
	}
	if m.Alive(host.ProcessID{PID: p.pid, Born: "0"}) {
		t.Error("it is taken for an earlier process with its number")
	}
	if err := child.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); m.Alive(p.id()); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it is alive after its end")
		}
	}
}

func TestALaterProcessWithTheParentsNumberIsNoParent(t *testing.T) {
	child := process{pid: 8, parent: 4, born: time.Unix(100, 0)}
	for born, want := range map[int64]bool{99: true, 100: true, 101: false} {
		if got := child.isChildOf(process{pid: 4, born: time.Unix(born, 0)}); got != want {
			t.Errorf("a process born at %d: got %v", born, got)
		}
	}
}

func TestAHandlerIsKnownByItsProgramsFolder(t *testing.T) {
	for image, want := range map[string]string{
		`C:\Packages\Plugins\Microsoft.Compute.CustomScriptExtension\1.10.20\bin\CustomScriptHandler.exe`: "Microsoft.Compute.CustomScriptExtension",
		`c:\packages\plugins\Contoso.Tool\1.0\tool.exe`:                                                   "Contoso.Tool",
		`C:\Packages\Plugins\Microsoft.Compute.CustomScriptExtension\1.10.20\Downloads\0\daemon.exe`:      "",
		`C:\Packages\Plugins\tool.exe`:                                                                    "",
		`C:\Packages\PluginsOld\Contoso.Tool\1.0\a.exe`:                                                   "",
		`D:\Packages\Plugins\Contoso.Tool\1.0\tool.exe`:                                                   "",
		``: "",
	} {
		got := ""
		if h := newMachine(nil).asHandler(process{image: image}); h != nil {
			got = h.name
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", image, got, want)
		}
	}
}

func TestOnlyTheProgramsOwnFoldersLast(t *testing.T) {
	m := newMachine(host.Env{rootVariable + "=" + t.TempDir()})
	for file, want := range map[string]bool{
		programData() + `\Contoso\protected.yaml`:                       true,
		programFiles() + `\Contoso\protected.yaml`:                      true,
		programData() + `\Afterboot\run\protected.yaml`:                 false,
		systemRoot() + `\Temp\protected.yaml`:                           false,
		`D:\protected.yaml`:                                             false,
		`C:\Packages\Plugins\Contoso.Tool\1.0\Downloads\protected.yaml`: false,
	} {
		path := m.Path(file)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if got := m.Lasts(path); got != want {
			t.Errorf("%s: got %v", file, got)
		}
	}
}
