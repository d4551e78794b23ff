// Afterboot runs a list of steps on a Linux or Windows VM, across reboots, and again only where they changed.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/buildinfo"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
)

// version is set when the package is built.
var version string

// anywhere is the group of the commands that need no machine.
const anywhere = "settings"

// exit is an exit code. As an error it means that all has been said.
type exit int

const (
	exitSuccess exit = iota
	exitFailure
	exitUsage // or bad settings
	exitUnfinished
)

func (e exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// cli is what the commands share.
type cli struct {
	platform
	stdout, stderr io.Writer
	json           bool
	protected      string // the file with the protected settings
	target         target
}

func main() {
	version = buildinfo.Version(version)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	a := &cli{stdout: os.Stdout, stderr: os.Stderr}
	code := asProcess(ctx, func(ctx context.Context) int { return int(a.main(ctx, os.Args[1:])) })
	stop()
	os.Exit(code)
}

func (a *cli) main(ctx context.Context, args []string) exit {
	parsed := false
	leave := func() {}
	defer func() { leave() }()
	root := &cobra.Command{
		Use:   "afterboot",
		Short: "Run configuration steps on a VM, across reboots, and again only where they changed",
		Long: `Afterboot runs a list of steps on a Linux or Windows VM. It checkpoints each one, goes on
after reboots, and on an update repeats only what changed.

Exit codes: 0 success, 1 failure, 2 bad usage or settings, 3 not finished.`,
		Example: `  afterboot validate settings.yaml --protected secrets.yaml
  afterboot render settings.yaml > settings.json`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) (err error) {
			parsed = true
			leave, err = enter(command)
			return err
		},
	}
	cobra.EnableCommandSorting = false
	addGroup(root, anywhere, "Anywhere:", a.validateCommand(), a.renderCommand(), a.schemaCommand(), a.fleetCommand())
	a.addMachineCommands(root)
	a.addCompletion(root)
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	command, err := root.ExecuteContextC(ctx)
	if err != nil && !parsed {
		fmt.Fprintf(a.stderr, "afterboot: %v\nSee `%s --help`.\n", err, command.CommandPath())
		return exitUsage
	}
	return a.explain(err)
}

func addGroup(root *cobra.Command, id, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: id, Title: title})
	for _, command := range commands {
		command.GroupID = id
		root.AddCommand(command)
	}
}

// explain prints an error, once, and returns its exit code.
func (a *cli) explain(err error) exit {
	if err == nil {
		return exitSuccess
	}
	if code, said := errors.AsType[exit](err); said {
		return code
	}
	if why, known := errors.AsType[*failure.Error](err); known {
		fmt.Fprintln(a.stderr, a.forList(report.Explain(why)))
		return exitFor(report.Report{State: report.Failed, Failure: why})
	}
	fmt.Fprintln(a.stderr, "afterboot:", a.forList(err.Error()))
	return a.exitForMachine(err)
}

func exitFor(r report.Report) exit {
	switch {
	case r.State == report.Succeeded:
		return exitSuccess
	case r.State != report.Failed:
		return exitUnfinished
	case report.Refused(r.Failure):
		return exitUsage
	}
	return exitFailure
}

func (a *cli) withJSON(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&a.json, "json", false, "print JSON, for programs")
	return command
}

func (a *cli) withProtected(command *cobra.Command) *cobra.Command {
	command.Flags().StringVar(&a.protected, "protected", "", "`FILE` with the protected settings, in plain JSON or YAML; - is standard input")
	return command
}

// conclude prints a command's result, as JSON or else by show, and returns the exit code.
func conclude[T any](a *cli, result T, code exit, show func()) error {
	if !a.json {
		show()
		return code
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return cmp.Or(encoder.Encode(result), error(code))
}
