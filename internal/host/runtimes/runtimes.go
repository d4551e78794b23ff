// Package runtimes drives container runtimes through their own programs, for the host of any system.
package runtimes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

// PathVariable names the only folders in which to look for a runtime's program, in place of PATH.
const PathVariable = "AFTERBOOT_RUNTIME_PATH"

const probeTimeout = time.Minute

// Driver is a runtime's program, and its arguments for asking whether it is up and for loading an image.
type Driver struct {
	Kind        settings.Runtime
	Program     string
	Probe, Load []string
}

// System is what differs between machines.
type System struct {
	// Drivers are in the order of preference. Docker comes first, since that brings a containerd whose images it does not show.
	Drivers []Driver
	// IsNode says that the machine is a Kubernetes node, or will be. There containerd comes first.
	IsNode bool
	Env    host.Env
	// Look returns the path of a program, if it is installed.
	Look func(program string) (path string, found bool)
	// Start starts a command that dies with this process, or after a crash it would race with the next attempt.
	// The same goroutine calls release, once the command has ended.
	Start func(*exec.Cmd) (release func(), err error)
}

// Find returns the runtime of a kind, or for "" the first that is installed.
func (s System) Find(kind settings.Runtime) (host.Runtime, error) {
	var wanted []Driver
	for _, driver := range s.Drivers {
		switch {
		case kind != "" && driver.Kind != kind:
		case s.IsNode && driver.Kind == settings.Containerd:
			wanted = slices.Insert(wanted, 0, driver)
		default:
			wanted = append(wanted, driver)
		}
	}
	var missing []string
	for _, driver := range wanted {
		if path, found := s.Look(driver.Program); found {
			return installed{system: s, driver: driver, path: path}, nil
		}
		missing = append(missing, driver.Program)
	}
	switch len(missing) {
	case 0:
		return nil, fmt.Errorf("%s does not run this system's containers", kind)
	case 1:
		return nil, fmt.Errorf("%s is not installed", missing[0])
	}
	slices.Sort(missing)
	return nil, fmt.Errorf("none of %s is installed", english.WordSeries(missing, "and"))
}

// installed is a host.Runtime.
type installed struct {
	system System
	driver Driver
	path   string
}

func (r installed) Kind() settings.Runtime { return r.driver.Kind }

func (r installed) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var stderr strings.Builder
	cmd := r.command(ctx, r.driver.Probe)
	cmd.Stderr = &stderr
	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	said := strings.TrimSpace(stderr.String())
	return fmt.Errorf("%.300s", cmp.Or(strings.TrimRight(said[strings.LastIndex(said, "\n")+1:], "."), err.Error()))
}

func (r installed) Load(ctx context.Context, output io.Writer, write func(io.Writer) error) error {
	defer fault.Around("load", string(r.driver.Kind))()
	cmd := r.command(ctx, r.driver.Load)
	cmd.Stdout, cmd.Stderr = output, output
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	release, err := r.system.Start(cmd)
	if err != nil {
		return err
	}
	defer release()
	stdin := &watchedPipe{pipe: pipe}
	written := make(chan error, 1)
	go func() {
		defer pipe.Close()
		written <- write(stdin)
	}()
	// A runtime that stops reading has its own reasons, which its exit status gives.
	exit, err := cmd.Wait(), <-written
	if err != nil && !stdin.isBroken {
		return err
	}
	if errors.Is(exit, exec.ErrWaitDelay) {
		return nil
	}
	return exit
}

func (r installed) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.path, args...)
	cmd.Env, cmd.WaitDelay = r.system.Env, time.Second
	return cmd
}

// watchedPipe notes that its reader has gone, for which each system has errors of its own.
type watchedPipe struct {
	pipe     io.Writer
	isBroken bool
}

func (w *watchedPipe) Write(p []byte) (int, error) {
	n, err := w.pipe.Write(p)
	w.isBroken = w.isBroken || err != nil
	return n, err
}
