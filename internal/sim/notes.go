//go:build linux

package sim

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// notSimulatedFile gets a line from a stand-in program each time that it does not do what was asked.
const notSimulatedFile = "sim/not-simulated"

// NotSimulated lists, in order and over all boots, what the stand-in programs were asked and did not do.
// After that comes what the machine's present state shows.
func (m *Machine) NotSimulated() ([]string, error) {
	asked, err := os.ReadFile(m.Path(notSimulatedFile))
	if err != nil {
		return nil, fmt.Errorf("cannot tell what was not simulated: %w", err)
	}
	notes := strings.FieldsFunc(string(asked), func(r rune) bool { return r == '\n' })
	for path, script := range m.redirects {
		if present, _ := os.ReadFile(m.seenByScripts(path)); string(present) != script { // as after an upgrade of systemd
			notes = append(notes, "calls of "+filepath.Base(path)+" by its full path, after a script replaced it")
		}
	}
	if request, _ := m.scheduled(); request != NoRequest {
		notes = append(notes, "a shutdown that is scheduled for after the last step")
	}
	for _, name := range m.kernels() {
		if !slices.Contains(m.firstKernels, name) { // each simulated boot runs on this computer's kernel
			notes = append(notes, "the new kernel "+name+": it never runs, and reboot: ifRequired may miss it")
		}
	}
	return notes, nil
}

// startNotes lets a step that runs as another user add to them.
func (m *Machine) startNotes() error {
	path := m.Path(notSimulatedFile)
	return errors.Join(writeFile(path, nil, 0o644), os.Chmod(path, 0o666))
}

// kernels names the kernel images that scripts find in /boot.
func (m *Machine) kernels() (names []string) {
	entries, _ := os.ReadDir(m.seenByScripts("/boot")) // not every computer has one
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "vmlinuz-") || strings.HasPrefix(name, "Image-") {
			names = append(names, name)
		}
	}
	return names
}
