//go:build !linux

package host

import (
	"context"
	"errors"
	"os/exec"
)

// Other systems get the commands that only read settings.
var errUnsupported = errors.New("steps run only on Linux")

// Run fails: it needs Linux.
func (m *Machine) Run(context.Context, Command) (Exit, error) { return Exit{}, errUnsupported }

// Flush fails: it needs Linux.
func (m *Machine) Flush() error { return errUnsupported }

// RemoveTree fails: it needs Linux.
func (m *Machine) RemoveTree(string) error { return errUnsupported }

// Terminate fails: it needs Linux.
func Terminate(int) error { return errUnsupported }

// EndLeftovers has nothing to end where nothing runs.
func (m *Machine) EndLeftovers() {}

func detach(*exec.Cmd) error             { return errUnsupported }
func dieWithParent(*exec.Cmd) func()     { return func() {} }
func become(string, []string, Env) error { return errUnsupported }
