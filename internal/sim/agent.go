//go:build linux

package sim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/status"
)

const agentPrefix = "AZURE_GUEST_AGENT_"

// Agent plays the guest agent for one extension on a machine. Like the real one, it does one thing
// at a time: its methods are not for concurrent use.
type Agent struct {
	Machine *Machine
	Tenant  *Tenant  // its files are in LibDir
	Handler *Handler // nil until Install

	// Sequence and Settings are the goal state: Enable writes Settings, as they are, to
	// <Sequence>.settings. Tenant.SettingsFile makes well-formed ones.
	Sequence int
	Settings []byte
}

// NewAgent puts a tenant's certificate on the machine.
func NewAgent(tenant *Tenant, machine *Machine) (*Agent, error) {
	a := &Agent{Machine: machine, Tenant: tenant}
	if err := errors.Join(os.MkdirAll(filepath.Dir(a.LibDir()), 0o755), os.MkdirAll(a.LibDir(), 0o700), tenant.WriteFiles(a.LibDir())); err != nil {
		return nil, fmt.Errorf("cannot set up the agent: %w", err)
	}
	return a, nil
}

// LibDir holds certificates and handlers.
func (a *Agent) LibDir() string { return a.Machine.Path("var/lib/waagent") }

// LogDir is the extension's log folder, which all its versions share.
func (a *Agent) LogDir() string { return a.Machine.Path("var/log/azure", ExtensionName) }

// Install adds the extension, from a package zip or a bare binary, with sequence number 0.
func (a *Agent) Install(ctx context.Context, source, version string, settings []byte) error {
	handler, err := a.Unpack(source, version)
	if err != nil {
		return err
	}
	a.Handler, a.Sequence, a.Settings = handler, 0, settings
	if err := a.WriteSettings(handler); err != nil {
		return err
	}
	if err := a.Run(ctx, handler, "install", UninstallResult("NOT_RUN")); err != nil {
		return err
	}
	return a.Enable(ctx)
}

// Configure delivers settings under the next sequence number.
func (a *Agent) Configure(ctx context.Context, settings []byte) error {
	a.Sequence, a.Settings = a.Sequence+1, settings
	return a.Enable(ctx)
}

// Enable repeats the goal state, as the agent does whenever it starts.
func (a *Agent) Enable(ctx context.Context) error {
	if err := a.WriteSettings(a.Handler); err != nil {
		return err
	}
	return a.Run(ctx, a.Handler, "enable", UninstallResult("NOT_RUN"))
}

// Run runs one of the manifest's five commands, such as "enable", with the agent's variables and
// those in env. A failure wraps the *exec.ExitError and quotes the output.
func (a *Agent) Run(ctx context.Context, h *Handler, command string, env ...string) error {
	line := h.Setting(command + "Command")
	if line == "" {
		return fmt.Errorf("cannot run %s: the manifest has no such command", command)
	}
	limit := 900 * time.Second
	if command == "enable" || command == "uninstall" {
		limit = 300 * time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	// A file, as under the real agent: a pipe would be held open by whatever the command leaves running.
	output, err := os.CreateTemp(a.LibDir(), "output")
	if err != nil {
		return fmt.Errorf("cannot run %s: %w", command, err)
	}
	defer os.Remove(output.Name())
	defer output.Close()

	cmd := a.Machine.Command(ctx, "/bin/sh", "-c", `"$0"/`+line, h.Dir)
	cmd.Dir, cmd.Stdout, cmd.Stderr = h.Dir, output, output
	cmd.Env = slices.Concat([]string{
		"ConfigSequenceNumber=" + strconv.Itoa(a.Sequence),
		agentPrefix + "EXTENSION_PATH=" + h.Dir,
		agentPrefix + "EXTENSION_VERSION=" + h.Version,
		agentPrefix + "WIRE_PROTOCOL_ADDRESS=" + a.Machine.server.Listener.Addr().String(),
		agentPrefix + `EXTENSION_SUPPORTED_FEATURES=[{"Key": "ExtensionTelemetryPipeline", "Value": "1.0"}]`,
	}, env, cmd.Env)
	err = cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited && ctx.Err() == nil {
		said, _ := os.ReadFile(output.Name())
		return fmt.Errorf("the handler's %s failed: %w: %s", command, err, strings.TrimSpace(string(said)))
	}
	if err != nil {
		return fmt.Errorf("cannot run %s: %w", command, errors.Join(ctx.Err(), err))
	}
	return nil
}

// WriteSettings overwrites in place, as the real agent does, so a reader can find half a file.
func (a *Agent) WriteSettings(h *Handler) error {
	return os.WriteFile(h.SettingsPath(a.Sequence), a.Settings, 0o644)
}

// UninstallResult is the variable in which the agent tells of the last uninstall.
func UninstallResult(code string) string { return agentPrefix + "UNINSTALL_CMD_EXIT_CODE=" + code }

const statusPoll = 10 * time.Millisecond

// Status is what the agent would upload now. With no file yet, that is transitioning.
func (a *Agent) Status() (status.Status, error) {
	current, err := status.Read(a.Handler.StatusPath(a.Sequence))
	if errors.Is(err, fs.ErrNotExist) {
		return status.Status{State: status.Transitioning}, nil
	}
	return current, err
}

// Final says whether Azure would stop waiting at this status.
func Final(s status.Status) bool { return s.State == status.Success || s.State == status.Error }

// Watch polls the status until done accepts it, or until the machine asks for a reboot or to be
// switched off, which it leaves to the caller. It returns the last status that it read.
func (a *Agent) Watch(ctx context.Context, done func(status.Status) bool) (status.Status, PowerRequest, error) {
	for {
		// In this order, so that a request comes with all that was reported before it.
		request := a.Machine.PowerRequest()
		current, err := a.Status()
		if err != nil {
			return current, NoRequest, err
		}
		if done(current) || request != NoRequest {
			return current, request, nil
		}
		if retry.Sleep(ctx, statusPoll) != nil {
			return current, NoRequest, fmt.Errorf("still %s (%q): %w", current.State, current.Message, ctx.Err())
		}
	}
}
