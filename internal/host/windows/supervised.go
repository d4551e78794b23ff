//go:build windows

package windows

import (
	"context"
	"os"
)

// supervisedVariable tells a process that the service has started it.
const supervisedVariable = "AFTERBOOT_SUPERVISED"

// Exit codes that the service goes by.
const (
	// exitFailure is what a failed command ends with, and also one that has been killed.
	exitFailure = 1
	// exitUnfinished has the service start the process again.
	exitUnfinished = 3
	// exitReported takes the place of exitFailure in a process that ends by itself.
	exitReported = 4
)

var isSupervised = os.Getenv(supervisedVariable) != ""

// AsProcess calls main, and returns the process's exit code. If the service has started the
// process, main's context ends when that stops, as it would at a signal on another system.
// If the service dies, so does the process. Or the next service's runner would find this one up, and leave the work to it.
func AsProcess(ctx context.Context, main func(context.Context) int) int {
	if !isSupervised {
		return main(ctx)
	}
	_ = os.Unsetenv(supervisedVariable) // it is not true of this process's children
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		if ordered, _ := os.Stdin.Read(make([]byte, 1)); ordered == 0 {
			os.Exit(exitFailure)
		}
		stop()
	}()
	if code := main(ctx); code != exitFailure {
		return code
	}
	return exitReported
}
