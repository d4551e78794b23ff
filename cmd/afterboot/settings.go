package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

func (a *cli) validateCommand() *cobra.Command {
	var flags listFlags
	command := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check settings, offline",
		Long:  "Check settings, in JSON or YAML, exactly as a VM would. All problems are listed at once.\nFILE may also be a list of steps for stepsFrom.",
		Example: `  afterboot validate settings.json
  afterboot validate settings.yaml --protected secrets.yaml --json
  afterboot validate settings.yaml --list steps.yaml
  afterboot validate settings.yaml --os windows`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.check(); err != nil {
				return a.refuseSettings(args[0], err)
			}
			s, summary, list, err := a.validate(cmd.Context(), args[0])
			if err == nil && flags.list != "" {
				list = flags.list
				s.Steps, summary, err = flags.validate(s)
			}
			if err != nil {
				return a.refuseSettings(args[0], err)
			}
			warnings := s.Warnings(s.Steps)
			if list != "" && settings.ListNeedsRendering(list) {
				warnings = append(warnings, fmt.Sprintf("%s names local files, which a VM cannot read; upload what `afterboot render %[1]s` makes of it", list))
			}
			return conclude(a, verdict{Valid: true, Problems: settings.Problems{}, Warnings: warnings}, exitSuccess, func() {
				fmt.Fprintf(a.stdout, "%s is valid: %s.\n", args[0], summary)
				a.warn(warnings)
			})
		},
	}
	command.Flags().StringVar(&flags.list, "list", "", "check `FILE` as the settings' stepsFrom list too, with its signature if they have signedBy")
	command.Flags().StringVar(&flags.signature, "signature", "", "`FILE` with the list's signature, if that is not the list's name with .sig")
	return a.withJSON(a.withTarget(a.withProtected(command), "linux"))
}

// validate checks settings, or a bare list of steps, and says what the file is. It returns that as list if it is one.
func (a *cli) validate(ctx context.Context, file string) (s *settings.Settings, summary, list string, err error) {
	sections, err := a.readSections(ctx, file, a.target.OS)
	if err != nil {
		return nil, "", "", err
	}
	s, err = settings.Parse(sections)
	isList := err != nil && sections.IsList()
	if isList {
		s, err = settings.ParseList(sections)
	}
	if err != nil {
		return nil, "", "", err
	}
	summary = describe(s)
	if isList {
		list = file
		summary += " for stepsFrom. Whether the settings trust its sources and have its secrets is checked by `afterboot validate SETTINGS --list " + file + "`"
	}
	return s, summary, list, s.CheckNew(s.Steps)
}

// refuseSettings says why a file's settings cannot be used.
func (a *cli) refuseSettings(file string, err error) error {
	problems, listed := errors.AsType[settings.Problems](err)
	if !listed {
		problems = settings.Problems{{Message: failure.From(err).Cause}}
		return conclude(a, verdict{Problems: problems}, exitUsage, func() { _ = a.explain(err) })
	}
	var hints []string
	if a.target.OS == "" && problems.LookLikeWindows() {
		hints = []string{"the settings were checked for Linux; if they are for Windows, add --os windows"}
	}
	return conclude(a, verdict{Problems: problems, Warnings: hints}, exitUsage, func() {
		fmt.Fprintf(a.stderr, "%s: %s\n", file, english.Plural(len(problems), "problem", ""))
		for _, problem := range problems {
			fmt.Fprintf(a.stderr, "  %s\n", problem)
		}
		a.warn(hints)
	})
}

func (a *cli) warn(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintf(a.stderr, "Warning: %s.\n", warning)
	}
}

type verdict struct {
	Valid    bool              `json:"valid"`
	Problems settings.Problems `json:"problems"`
	Warnings []string          `json:"warnings,omitempty"`
}

func describe(s *settings.Settings) string {
	switch {
	case s.IsCustomScript():
		return "one Custom Script command"
	case s.IsSigned():
		return "its steps come from " + s.StepsFrom.Name + ", which was not fetched; --list checks a copy against its signature"
	case s.StepsFrom != nil:
		return "its steps come from " + s.StepsFrom.Name + ", which was not fetched"
	}
	return english.Plural(len(s.Steps), "step", "")
}

func (a *cli) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of the settings",
		Example: "  afterboot schema > afterboot.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			schema, err := settings.Schema()
			if err == nil {
				_, err = a.stdout.Write(schema)
			}
			return err
		},
	}
}
