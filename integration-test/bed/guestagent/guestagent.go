//go:build linux

// Package guestagent adds to the simulated agent what only tests ask of it.
package guestagent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/afterboot/afterboot/internal/sim"
)

// Agent can also disable, upgrade and remove its extension, and restart with its machine.
type Agent struct{ *sim.Agent }

// Disable runs the handler's disable command.
func (a Agent) Disable(ctx context.Context) error { return a.Run(ctx, a.Handler, "disable") }

// Upgrade moves to another version, higher or lower, with the same goal state. It stops at the
// first command that fails.
func (a Agent) Upgrade(ctx context.Context, source, version string) error {
	old := a.Handler
	if version == old.Version {
		return fmt.Errorf("cannot upgrade to %s: that is the installed version", version)
	}
	next, err := a.Unpack(source, version)
	if err != nil {
		return err
	}
	updater, from := next, old.Version
	if isLower(version, old.Version) {
		updater, from = old, version // the real agent gives the target here too
	}
	steps := []func() error{
		func() error { return a.WriteSettings(next) },
		func() error { return a.Run(ctx, old, "disable") },
		func() error { return copyProgress(old, next) },
		func() error {
			return a.Run(ctx, updater, "update", "VERSION="+version,
				"AZURE_GUEST_AGENT_UPDATING_FROM_VERSION="+from, "AZURE_GUEST_AGENT_DISABLE_CMD_EXIT_CODE=0")
		},
		func() error { return a.Run(ctx, old, "uninstall") },
		func() error { a.Handler = next; return removeFolder(old.Dir) },
		func() error {
			if mode := next.Setting("updateMode"); mode != "" && !strings.EqualFold(mode, "UpdateWithInstall") {
				return nil
			}
			return a.Run(ctx, next, "install", sim.UninstallResult("0"))
		},
		func() error { return a.Run(ctx, next, "enable", sim.UninstallResult("0")) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// removeFolder goes on, as the real agent does, if a runner writes a status into the folder meanwhile.
func removeFolder(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, syscall.ENOTEMPTY) {
		return err
	}
	return nil
}

// Remove takes the extension away. Its logs stay.
func (a Agent) Remove(ctx context.Context) error {
	if err := a.Disable(ctx); err != nil {
		return err
	}
	handler := a.Handler
	a.Handler = nil
	return errors.Join(a.Run(ctx, handler, "uninstall"), os.RemoveAll(handler.Dir))
}

// Reboot restarts the machine in order, and the agent with it.
func (a Agent) Reboot(ctx context.Context) error {
	if err := a.Machine.Reboot(); err != nil {
		return err
	}
	return a.Enable(ctx)
}

// PowerCut restarts the machine with no warning, and the agent with it.
func (a Agent) PowerCut(ctx context.Context) error {
	if err := a.Machine.PowerCut(); err != nil {
		return err
	}
	return a.Enable(ctx)
}

// copyProgress carries over all that the agent does: mrseq and the status files.
func copyProgress(old, next *sim.Handler) error {
	files := os.DirFS(old.Dir)
	names, err := fs.Glob(files, "status/*")
	if err != nil {
		return err
	}
	for _, name := range append(names, "mrseq") {
		content, err := fs.ReadFile(files, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(next.Dir, name), content, 0o600)
		}
		if err != nil {
			return fmt.Errorf("cannot copy %s to the new version: %w", name, err)
		}
	}
	return nil
}

func isLower(a, b string) bool {
	return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(x, y string) int {
		m, _ := strconv.Atoi(x)
		n, _ := strconv.Atoi(y)
		return m - n
	}) < 0
}
