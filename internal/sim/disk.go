//go:build linux

package sim

import (
	"errors"
	"fmt"
	"os"

	"github.com/afterboot/afterboot/internal/sim/overlay"
)

// MountOverlay makes later commands run on a throw-away copy of this computer's files, which lasts
// until Close. It is for a process that package overlay can serve, and a Root without links.
// It returns why each mount that is missing from the copy was left out.
func (m *Machine) MountOverlay() (leftEmpty []error, err error) {
	stage := m.Path("sim/overlay")
	if err := os.Mkdir(stage, 0o755); err != nil {
		return nil, err
	}
	m.overlay, err = overlay.Mount(overlay.Config{Stage: stage, Shared: m.Root, Run: m.Path("run"), BootID: m.Path(BootIDFile)})
	if err != nil {
		return nil, err
	}
	if err := m.redirectPrograms(); err != nil {
		err = errors.Join(err, m.overlay.Close())
		m.overlay, m.redirects = nil, nil
		return nil, err
	}
	return m.overlay.LeftEmpty, nil
}

// HasOverlay reports whether commands run on the throw-away copy.
func (m *Machine) HasOverlay() bool { return m.overlay != nil }

// seenByScripts is where this process can read what the machine's scripts find at a path.
func (m *Machine) seenByScripts(path string) string {
	if m.overlay == nil {
		return path
	}
	return m.overlay.Path(path)
}

func (m *Machine) emptyRun() error {
	if m.overlay != nil {
		return m.overlay.Boot()
	}
	if err := os.RemoveAll(m.Path("run")); err != nil {
		return fmt.Errorf("cannot empty /run: %w", err)
	}
	return os.MkdirAll(m.Path("run"), 0o755)
}
