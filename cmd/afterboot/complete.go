package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/afterboot/afterboot/settings"
)

var settingsExtensions = []string{"json", "jsonc", "yaml", "yml"}

// addCompletion tells the shells what each argument is, going by its name in the help.
func (a *cli) addCompletion(root *cobra.Command) {
	byName := map[string]cobra.CompletionFunc{
		"FILE": cobra.FixedCompletions(settingsExtensions, cobra.ShellCompDirectiveFilterFileExt),
		"DIR":  cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		"FORM": cobra.FixedCompletions(settings.Formats(), cobra.ShellCompDirectiveNoFileComp),
		"STEP": a.completeStep,
	}
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	for _, command := range root.Commands() {
		_, argument, _ := strings.Cut(command.Use, " ")
		if complete := byName[strings.Trim(argument, "[]")]; complete != nil {
			command.ValidArgsFunction = onlyFirst(complete)
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if name, _ := pflag.UnquoteUsage(flag); byName[name] != nil {
				_ = command.RegisterFlagCompletionFunc(flag.Name, byName[name]) // the flag is there, and has none yet
			}
		})
	}
}

func onlyFirst(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}
