//go:build integration

package cli

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

// TestCommandLine runs each script in testdata on a simulated machine of its own. They have two more commands:
//
//	afterboot CODE ARG...   runs the packaged binary and expects that exit code
//	boot                    reboots the machine
func TestCommandLine(t *testing.T) {
	t.Parallel()
	binary := bed.Binary(t)
	type machineKey struct{}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			machine, err := sim.NewMachine(filepath.Join(env.WorkDir, "root"))
			if err != nil {
				return err
			}
			env.Defer(func() { _ = machine.Close() })
			env.Values[machineKey{}] = machine
			for _, pair := range machine.Environ() {
				name, value, _ := strings.Cut(pair, "=")
				env.Setenv(name, value)
			}
			env.Setenv("BINARY", binary)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"afterboot": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(binary, args[1:]...)); ok {
					code = exit.ExitCode()
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit code %d, want %s", code, args[0])
				}
			},
			"boot": func(ts *testscript.TestScript, _ bool, _ []string) {
				machine, _ := ts.Value(machineKey{}).(*sim.Machine)
				ts.Check(machine.Reboot())
			},
		},
	})
}
