// Package command is the kind of step that runs a script: a `run` step, or Custom Script's one command.
package command

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/registry"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/settings"
)

// Machine is where commands run.
type Machine interface {
	host.Processes
	host.Files
	host.Writes
	host.Disks
}

// Action runs one step's script.
type Action struct {
	Machine  Machine
	Fetcher  *fetch.Fetcher
	Settings *settings.Settings
	Secrets  *vault.Secrets
	Registry *registry.Client
	Step     settings.Step
	// Dir is the step's own working directory.
	Dir string
	// LoginDir is the place, in memory, for the configuration of registryLogin.
	LoginDir string
	// Env is what the step inherits.
	Env host.Env
	// Protected keeps the step's scripts off the disk.
	Protected bool
	// AsBefore asks for the files of the step's last run, whatever their sources hold now.
	AsBefore bool

	files    []settings.File       // from Resolve, with artifacts expanded
	digests  []string              // of files
	secrets  map[string]string     // of Step.Secrets, from Resolve
	logins   map[string]dockerAuth // from Prepare
	user     host.User             // from Prepare
	unpacked bool
}

// Kind implements step.Action.
func (*Action) Kind() plan.Kind { return plan.Kind{OutlastsRequest: true, EndsAtDeadline: true} }

// Resolve implements step.Action.
func (a *Action) Resolve(ctx context.Context, recheck bool, progress func(fetch.Progress)) (plan.Inputs, error) {
	a.secrets = map[string]string{}
	if a.AsBefore && a.hasUntouchedFiles() {
		a.unpacked = true // and its inputs leave them out
	} else if err := a.resolveFiles(ctx, recheck, progress); err != nil {
		return nil, err
	}
	inputs := plan.Inputs{"script": {string(a.script(a.Step.Run))}, plan.FilesPart: fileInputs(a.files, a.digests)}
	maps.Copy(inputs, VariableInputs(a.Step))
	for _, name := range slices.Sorted(slices.Values(a.Step.Secrets)) {
		value, err := a.Secrets.Value(ctx, name, progress)
		if err != nil {
			return nil, err
		}
		a.secrets[name] = value
		inputs[plan.SecretsPart] = append(inputs[plan.SecretsPart], name, value)
	}
	if a.Step.Shell != "" && a.Step.Shell != settings.WindowsPowerShell {
		inputs["shell"] = []string{string(a.Step.Shell)}
	}
	if a.Step.User != "" && a.Step.User != "root" {
		inputs[plan.UserPart] = []string{a.Step.User}
	}
	return inputs, nil
}

// VariableInputs returns what a step's env adds to its inputs.
func VariableInputs(s settings.Step) plan.Inputs {
	inputs := plan.Inputs{}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		inputs[plan.VariablesPart] = append(inputs[plan.VariablesPart], name, s.Env[name])
	}
	return inputs
}

// Run implements step.Action.
func (a *Action) Run(ctx context.Context, attempt step.Attempt) error {
	if !attempt.Continues {
		if err := os.RemoveAll(a.outputFile()); err != nil {
			return folderFailure(err)
		}
	}
	return a.work(ctx, a.outputFile(), attempt)
}

func (a *Action) work(ctx context.Context, outputFile string, attempt step.Attempt) error {
	c := host.Command{Script: a.script(a.Step.Run), Style: host.Work, SuccessCodes: a.Step.SuccessCodes, Env: a.Env.With(host.OutputVariable, outputFile)}
	exit, err := a.execute(ctx, c, attempt)
	switch {
	case err != nil:
		return err
	case exit.Code == settings.ExitReboot:
		return step.ErrRebootAndRerun
	case exit.Code == 0 || slices.Contains(a.Step.SuccessCodes, exit.Code):
		return nil
	case exit.NeedsReboot:
		return step.ErrDoneButForReboot
	case exit.Meaning != "":
		return failure.New(failure.CommandFailed, exit.Advice, "the script %s: %s", describe(exit), exit.Meaning)
	}
	return failure.New(failure.CommandFailed, a.advice(), "the script %s%s", describe(exit), a.diskFault(exit))
}

// script returns inline text as it is run: an editor's BOM and CRLF change nothing.
func (a *Action) script(source string) []byte {
	if a.Settings.SkipDos2Unix {
		return []byte(source)
	}
	return text.Unix([]byte(source))
}

// execute runs a command whose Env has what the step inherits.
func (a *Action) execute(ctx context.Context, c host.Command, attempt step.Attempt) (host.Exit, error) {
	ctx, cancel := step.WithTimeout(ctx, a.Step)
	defer cancel()
	c.Protected = a.Protected
	c.Shell = a.Step.Shell
	c.Dir = a.Dir
	c.Env = a.environment(c.Env, attempt)
	c.User = a.user
	c.Stdout, c.Stderr = attempt.Stdout, attempt.Stderr
	if a.Step.RegistryLogin {
		defer a.Machine.RemoveTree(a.LoginDir) //nolint:errcheck // the runner's next start tries again
		var err error
		if c.Env, err = a.offerLogin(c.Env); err != nil {
			return host.Exit{}, fmt.Errorf("cannot write the registry login: %w", err)
		}
	}
	exit, err := step.RunCommand(ctx, a.Machine, c)
	if err != nil && ctx.Err() == nil && !failure.Has(err, failure.CannotStart) {
		return exit, failure.New(failure.CannotStart,
			cmp.Or(failure.DiskAdvice(err), "Check that the interpreter is installed, which is its shell or that of its #! line, and that its user may enter its folder."),
			"its script could not be started: %v", err)
	}
	return exit, err
}

func (a *Action) advice() string {
	usual := "Read its output with `afterboot logs " + a.Step.Name + "`, fix the cause and deploy again."
	if hint := a.Fetcher.WebPageHint(a.files, a.digests); hint != "" {
		return hint + " " + usual
	}
	return usual
}

func describe(exit host.Exit) string {
	if exit.Signal != "" {
		return "was killed by " + exit.Signal
	}
	return "exited with status " + strconv.Itoa(exit.Code)
}

// diskFault returns a clause about the step's folder, if that may be why a script failed. The
// script's own complaint says only "Permission denied", or is lost with the log on a full disk.
func (a *Action) diskFault(exit host.Exit) string {
	switch disk := a.Machine.DiskAt(a.Dir); {
	case exit.Barred != "":
		return ", and " + exit.Barred + ": start its files through their interpreter, or name another place as workDir"
	case disk.ReadOnly:
		return ", and the disk that holds " + a.Dir + " is read-only"
	case disk.Full:
		return ", and the disk that holds " + a.Dir + " is full"
	}
	return ""
}
