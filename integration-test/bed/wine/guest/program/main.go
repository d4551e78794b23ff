//go:build windows

// Program is the tests' own program on a Windows VM. The name of its file says what it does:
// bed serves the tests' calls, shutdown stands in for the system's, handler for that of an extension,
// ctr for containerd's, and mark, hold and works are the probe's.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/wine/guest"
)

const probeDir = `C:\probe\`

func main() {
	if err := run(strings.TrimSuffix(strings.ToLower(filepath.Base(os.Args[0])), ".exe"), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(name string, args []string) error {
	switch name {
	case "bed":
		return serve(args[0])
	case "shutdown":
		return shutdown(args)
	case "handler":
		return handle(args[0], args[1])
	case "ctr":
		return ctr(args)
	case "mark":
		return mark(cmp.Or(strings.Join(args, " "), os.Getenv("AFTERBOOT_STEP")))
	case "hold":
		for !probeHas("released") {
			time.Sleep(50 * time.Millisecond)
		}
		return nil
	case "works":
		if probeHas("broken") {
			os.Exit(1)
		}
		return nil
	}
	return fmt.Errorf("there is no stand-in named %s", name)
}

// ctr marks an import with its arguments, and keeps the archive. It fails while the probe is broken.
func ctr(args []string) error {
	if probeHas("broken") {
		return errors.New(`ctr: failed to dial "\\.\pipe\containerd-containerd"`)
	}
	if !slices.Contains(args, "import") {
		return nil
	}
	archive, err := io.ReadAll(os.Stdin)
	return errors.Join(err, os.WriteFile(probeDir+"imported.tar", archive, 0o644), mark("ctr:"+strings.Join(args, ",")))
}

func probeHas(name string) bool {
	_, err := os.Stat(probeDir + name)
	return err == nil
}

// mark opens the ledger for each word, so that the word is there even if the step is killed next.
func mark(word string) error {
	ledger, err := os.OpenFile(probeDir+"ledger", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(ledger, word)
	return errors.Join(err, ledger.Close())
}

// shutdown fails as the real one does, with the system's error as its exit code.
func shutdown(args []string) error {
	switch {
	case !slices.Contains(args, "/r"):
		return fmt.Errorf("this stand-in only reboots, but got %q", args)
	case probeHas(guest.RebootRefused):
		fmt.Fprintln(os.Stderr, "Access is denied.(5)")
		os.Exit(5)
	case probeHas(guest.RebootAsked):
		fmt.Fprintln(os.Stderr, "A system shutdown has already been scheduled.(1190)")
		os.Exit(1190)
	}
	return os.WriteFile(probeDir+guest.RebootAsked, []byte(strings.Join(args, " ")), 0o644)
}

// handle runs a line for cmd in a folder, as Azure's library for handlers does, and ends with its exit code.
func handle(dir, line string) error {
	cmd := exec.Command("cmd")
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: "cmd /C " + line}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// lifeline ends the program when the tests hang up. The server alone would wait for the programs that it has started.
type lifeline struct{ net.Conn }

func (l lifeline) Read(into []byte) (int, error) {
	count, err := l.Conn.Read(into)
	if err != nil {
		os.Exit(0)
	}
	return count, nil
}

func serve(address string) error {
	if err := rpc.Register(Guest{}); err != nil {
		return err
	}
	tests, err := net.Dial("tcp", address)
	if err == nil {
		rpc.ServeConn(lifeline{tests})
	}
	return err
}
