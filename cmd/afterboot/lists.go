//go:build linux || windows

package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/listname"
)

const (
	nameFlag = "name"
	allFlag  = "all"
)

// withList adds --name to commands, which then act on that list.
func (a *cli) withList(commands ...*cobra.Command) []*cobra.Command {
	for _, command := range commands {
		command.Flags().String(nameFlag, "", "the `LIST` to act on, if not the default one")
		_ = command.RegisterFlagCompletionFunc(nameFlag, a.completeList) // the flag is there, and has none yet
		command.PreRunE = func(cmd *cobra.Command, _ []string) error {
			if err := a.chooseList(cmd); err != nil {
				fmt.Fprintln(a.stderr, "afterboot:", err)
				return exitUsage
			}
			return nil
		}
	}
	return commands
}

// chooseList takes the list that --name gives, or else that of the step which has called this command.
func (a *cli) chooseList(cmd *cobra.Command) error {
	text := cmp.Or(a.app.Machine.Env().Get(listname.Variable), string(listname.Default))
	if flag := cmd.Flags().Lookup(nameFlag); flag.Changed {
		text = flag.Value.String()
	}
	if cmd.Flags().Changed(nameFlag) && cmd.Flags().Changed(allFlag) {
		return errors.New("give --name or --all, not both")
	}
	name, err := listname.Parse(text)
	if err != nil {
		return fmt.Errorf("%q: %w", text, err)
	}
	a.app = a.app.For(name)
	return nil
}

// isCalledByOwnStep reports whether the chosen list is running this very command, and so can take up nothing new before it has ended.
func (a *cli) isCalledByOwnStep() bool {
	return a.app.Machine.Env().Get(listname.Variable) == string(a.app.Place.Name) && a.app.Machine.CalledByStep()
}

// absence says that the chosen list is not there, and names those that are. It is "" if that would be no news.
func (a *cli) absence() string {
	others := a.app.Others()
	if a.app.Place.Exists() || len(others) == 0 {
		return ""
	}
	return fmt.Sprintf("There is no list %q. This machine has %s; choose with --name LIST.", a.app.Place.Name, inWords(others))
}

// forList makes the commands in a message act on the chosen list.
func (a *cli) forList(message string) string { return a.app.Place.Name.InCommands(message) }

// askWhichList ends a command that would destroy state, and may have been meant for another list than the default.
func (a *cli) askWhichList(choices string) error {
	lists := a.app.Lists()
	fmt.Fprintf(a.stderr, "afterboot: this machine has the %s %s; give %s\n", english.PluralWord(len(lists), "list", ""), inWords(lists), choices)
	return exitUsage
}

func inWords(lists []listname.Name) string {
	var words []string
	for _, list := range lists {
		words = append(words, string(list))
	}
	return english.WordSeries(words, "and")
}

func (a *cli) completeList(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, list := range a.app.Lists() {
		names = append(names, string(list))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
