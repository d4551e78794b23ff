package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
)

// The values of Problem.Section.
const (
	publicSection    = "public"
	protectedSection = "protected"
	stepsFromSection = "stepsFrom"
)

// Problem is one thing that is wrong with settings. It never quotes a protected value.
type Problem struct {
	// Section is "public", "protected" or "stepsFrom"; or "" if no one section is at fault.
	Section string `json:"section,omitempty"`
	// Path is like steps[2].files[0].uri; or "" for the whole section.
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
	// Untrusted marks a well-formed URL that the trust rules refuse.
	Untrusted bool `json:"untrusted,omitempty"`
	// Advice is a sentence on what to do, where the usual advice for such a problem would mislead.
	Advice string `json:"advice,omitempty"`
}

func (p Problem) String() string {
	if p.Advice != "" {
		p.Message += ". " + strings.TrimSuffix(p.Advice, ".")
	}
	switch {
	case p.Path == "" && p.Section == "":
		return p.Message
	case p.Path == "":
		return fmt.Sprintf("the %s section %s", p.Section, p.Message)
	case p.Section == "" || p.Section == publicSection:
		return fmt.Sprintf("%s: %s", p.Path, p.Message)
	}
	return fmt.Sprintf("%s (%s): %s", p.Path, p.Section, p.Message)
}

// Problems is everything that is wrong with settings.
type Problems []Problem

// Error lists the problems, one a line.
func (p Problems) Error() string {
	const most = 100
	var lines []string
	for _, problem := range p[:min(len(p), most)] {
		lines = append(lines, problem.String())
	}
	if len(p) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(p)-most))
	}
	return strings.Join(lines, "\n")
}

// Unwrap returns the problems with a status code and advice.
func (p Problems) Unwrap() error {
	if slices.ContainsFunc(p, func(problem Problem) bool { return !problem.Untrusted }) {
		return failure.New(failure.SettingsInvalid,
			"Correct the settings; `afterboot validate` checks them offline.", "%s", p.Error())
	}
	advice := "Then deploy again."
	if slices.ContainsFunc(p, func(problem Problem) bool { return problem.Advice == "" }) {
		advice = "Add the file's location to trustedSources; without that key, a sha256 or blob storage over HTTPS will do."
	}
	return failure.New(failure.UntrustedSource, advice, "%s", p.Error())
}

// onLinux is in each problem with something that Windows would take.
const onLinux = " on Linux"

// LookLikeWindows reports whether settings that were checked for Linux have something that only Windows takes.
func (p Problems) LookLikeWindows() bool {
	return slices.ContainsFunc(p, func(problem Problem) bool { return strings.Contains(problem.Message, onLinux) })
}

// orNil returns nil if there are no problems.
func (p Problems) orNil() error {
	if len(p) == 0 {
		return nil
	}
	return p
}

// with returns the problems, and those of others that are not among them.
func (p Problems) with(others Problems) Problems {
	for _, problem := range others {
		if len(p) < maxProblems && !slices.Contains(p, problem) {
			p = append(p, problem)
		}
	}
	return p
}

// withError adds the problems of a later check, so that all come at once.
func (p Problems) withError(err error) Problems {
	others, _ := errors.AsType[Problems](err)
	return p.with(others)
}
