//go:build linux

package simulator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/listname"
)

// ReadGoals reads and checks what the command line names. Each settings file and each protected file is FILE, or LIST=FILE.
func ReadGoals(files, protectedFiles []string) ([]Goal, error) {
	protectedOf := map[listname.Name]string{}
	for _, argument := range protectedFiles {
		name, file, err := splitArgument(argument)
		if err != nil {
			return nil, err
		}
		protectedOf[name] = file
	}
	var goals []Goal
	for _, argument := range files {
		name, file, err := splitArgument(argument)
		if err != nil {
			return nil, err
		}
		goal, err := ReadGoal(file, protectedOf[name])
		if err != nil {
			return nil, adviseOnProtected(err, name, protectedOf)
		}
		goal.List = name
		goals = append(goals, goal)
	}
	for name, file := range protectedOf {
		if file != "" && !slices.ContainsFunc(goals, func(g Goal) bool { return g.List == name }) {
			return nil, fmt.Errorf("%s has the protected settings of list %q, for which there is no settings file. Give --protected LIST=FILE", file, name)
		}
	}
	return goals, nil
}

// adviseOnProtected is for settings that may have been refused for a secret which another list was given.
func adviseOnProtected(err error, name listname.Name, protectedOf map[listname.Name]string) error {
	if len(protectedOf) == 0 || protectedOf[name] != "" {
		return err
	}
	return fmt.Errorf("%w\nList %q has no protected settings. To give it some, add --protected %[2]s=FILE", err, name)
}

// splitArgument takes a file that exists for that file, even with a "=" in its name.
func splitArgument(argument string) (name listname.Name, file string, err error) {
	text, file, isNamed := strings.Cut(argument, "=")
	if !isNamed || durable.Exists(argument) {
		return listname.Default, argument, nil
	}
	if name, err = listname.Parse(text); err != nil {
		return "", "", fmt.Errorf("%s is neither a file nor LIST=FILE: %w", argument, err)
	}
	if file == "" {
		return "", "", fmt.Errorf("%s names no file", argument)
	}
	return name, file, nil
}
