//go:build linux

package linux

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
)

const (
	rootVariable = "AFTERBOOT_ROOT"
	// tagVariable marks every process of one command, wherever it moves.
	tagVariable  = "AFTERBOOT_ATTEMPT_ID"
	standardPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	toolTimeout  = time.Minute
)

// withStandardPath returns a copy whose PATH ends in the usual folders that it lacked.
func withStandardPath(e host.Env) host.Env {
	dirs := filepath.SplitList(e.Get("PATH"))
	for dir := range strings.SplitSeq(standardPath, ":") {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return e.With("PATH", strings.Join(dirs, ":"))
}

// lookPath finds a program on this PATH rather than on the process's own.
func lookPath(e host.Env, program string) (string, bool) {
	for _, dir := range filepath.SplitList(cmp.Or(e.Get("PATH"), standardPath)) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil && filepath.IsAbs(path) {
			return path, true
		}
	}
	return "", false
}

// tool runs one of the system's own programs and returns what it printed, even if it failed.
func tool(e host.Env, program string, args ...string) (string, error) {
	path, ok := lookPath(e, program)
	if !ok {
		return "", fmt.Errorf("%s: %w", program, exec.ErrNotFound)
	}
	defer fault.Around("call", program+" "+strings.Join(args, " "))()
	ctx, cancel := context.WithTimeout(context.Background(), toolTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = e, &stdout, &stderr, time.Second
	if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() != 0 {
		detail := strings.Join(strings.Fields(stderr.String()), " ")
		return strings.TrimSpace(stdout.String()), fmt.Errorf("%s: %w (%s)", strings.Join(append([]string{program}, args...), " "), err, detail)
	}
	return strings.TrimSpace(stdout.String()), nil
}
