//go:build windows

package windows

import (
	"context"
	"io"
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
// process, main's context ends when that stops or dies, as it would at a signal on another system.
func AsProcess(ctx context.Context, main func(context.Context) int) int {
	if !isSupervised {
		return main(ctx)
	}
	_ = os.Unsetenv(supervisedVariable) // it is not true of this process's children
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	if code := main(ctx); code != exitFailure {
		return code
	}
	return exitReported
}
