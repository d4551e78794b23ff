//go:build linux

package simulator

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/afterboot/afterboot/settings"
)

// Goal is settings that are fit to deliver.
type Goal struct {
	File, ProtectedFile string

	sections settings.Sections // as JSON, which is all that Azure carries
	settings *settings.Settings
	dropped  []droppedKey
}

// droppedKey is a setting that the handler does not get.
type droppedKey struct{ key, why string }

// ReadGoal reads and checks settings. There need not be a protected file.
func ReadGoal(file, protectedFile string) (Goal, error) {
	goal := Goal{File: file, ProtectedFile: protectedFile}
	sections, err := settings.ReadFiles(file, protectedFile)
	if err != nil {
		return Goal{}, err
	}
	if goal.settings, err = settings.Parse(sections); err != nil {
		return Goal{}, fmt.Errorf("%s is refused:\n%w", file, err)
	}
	if err := goal.settings.CheckNew(goal.settings.Steps); err != nil {
		return Goal{}, fmt.Errorf("%s is refused:\n%w", file, err)
	}
	if goal.sections, err = sections.JSON(); err != nil {
		return Goal{}, fmt.Errorf("%s is refused:\n%w", file, err)
	}
	if goal.settings.Proxy != "" {
		// The fleet's proxy would take the place of the simulator's, and lead to the real storage.
		err = goal.drop("proxy", "so that blob URLs lead to the simulator")
	}
	if goal.settings.Kubernetes != nil && err == nil {
		err = goal.drop("kubernetes", "so that no cluster or kubelet is touched; no node is held")
	}
	return goal, err
}

// notSimulated lists what the simulator cannot honour in these settings.
func (g *Goal) notSimulated() []string {
	var things []string
	for _, dropped := range g.dropped {
		things = append(things, "the "+dropped.key+" setting")
	}
	return things
}

func (g *Goal) drop(key, why string) (err error) {
	section := &g.sections.Public
	if g.settings.IsProtected(key) {
		section = &g.sections.Protected
	}
	if *section, err = withoutKey(*section, key); err != nil {
		return fmt.Errorf("cannot drop %s from %s: %w", key, g.File, err)
	}
	g.dropped = append(g.dropped, droppedKey{key: key, why: why})
	return nil
}

func withoutKey(object []byte, key string) ([]byte, error) {
	fields, err := settings.Decode[map[string]json.RawMessage](object)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool { return strings.EqualFold(name, key) })
	return json.Marshal(fields)
}
