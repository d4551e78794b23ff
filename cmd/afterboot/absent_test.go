//go:build linux || windows

package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestOtherSystemsExplainEveryCommandThatTheyLack(t *testing.T) {
	var said strings.Builder
	a := &cli{stdout: &said, stderr: &said}
	here, elsewhere := &cobra.Command{}, &cobra.Command{Use: "afterboot", SilenceErrors: true, SilenceUsage: true}
	a.addMachineCommands(here)
	addGroup(elsewhere, anywhere, "")
	a.addAbsent(elsewhere)
	for _, command := range elsewhere.Commands() {
		if command.IsAvailableCommand() != (command.Name() == "plan") {
			t.Errorf("help is wrong about %s", command.Name())
		}
	}
	for _, command := range here.Commands() {
		if command.Hidden || command.Name() == "plan" {
			continue
		}
		said.Reset()
		elsewhere.SetArgs([]string{command.Name(), "settings.yaml", "--json"})
		if err := elsewhere.Execute(); !errors.Is(err, exitUsage) || !strings.Contains(said.String(), command.Name()+"` needs Linux") {
			t.Errorf("%s: %v: %s", command.Name(), err, &said)
		}
	}
}
