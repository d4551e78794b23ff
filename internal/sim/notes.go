//go:build linux

package sim

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// notSimulatedFile gets a line from a stand-in program each time that it does not do what was asked.
const notSimulatedFile = "sim/not-simulated"

// NotSimulated lists, in order and over all boots, what the stand-in programs were asked and did not do.
// After that comes what the machine's present state shows.
func (m *Machine) NotSimulated() ([]string, error) {
	notes, err := os.ReadFile(m.Path(notSimulatedFile))
	if err != nil {
		return nil, fmt.Errorf("cannot tell what was not simulated: %w", err)
	}
	asked := strings.FieldsFunc(string(notes), func(r rune) bool { return r == '\n' })
	return slices.Concat(asked, m.notesOnRedirects(), m.notesOnSchedule(), m.notesOnKernels()), nil
}

// startNotes lets a step that runs as another user add to them.
func (m *Machine) startNotes() error {
	path := m.Path(notSimulatedFile)
	return errors.Join(writeFile(path, nil, 0o644), os.Chmod(path, 0o666))
}
