//go:build windows

package windows

import (
	"maps"
	"path/filepath"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/filelock"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
)

// duties are what the service does beside the runner. The service of an earlier release may read them, until the next boot.
type duties struct {
	Poller     bool                            `json:"poller,omitempty"`
	CheckEvery map[listname.Name]time.Duration `json:"checkEvery,omitempty"`
}

func (m *machine) dutiesFile() string { return filepath.Join(m.home(), "duties.json") }

func (m *machine) duties() duties {
	d := durable.ReadJSON[duties](m.dutiesFile())
	if d.CheckEvery == nil {
		d.CheckEvery = map[listname.Name]time.Duration{}
	}
	return d
}

// changeDuties is called under the lock for all records, so no two changes meet.
func (m *machine) changeDuties(change func(*duties)) error {
	before, after := m.duties(), m.duties()
	change(&after)
	if before.Poller == after.Poller && maps.Equal(before.CheckEvery, after.CheckEvery) {
		return nil
	}
	if !m.hasServices() {
		return host.ErrNoTimers
	}
	if err := durable.WriteJSON(m.dutiesFile(), after); err != nil {
		return err
	}
	return tellService(dutiesChanged)
}

func (m *machine) SetCheckTimer(list listname.Name, every time.Duration) error {
	return m.changeDuties(func(d *duties) {
		delete(d.CheckEvery, list)
		if every > 0 {
			d.CheckEvery[list] = every
		}
	})
}

func (m *machine) SetPoller(on bool) error {
	if err := m.changeDuties(func(d *duties) { d.Poller = on }); err != nil || !on {
		return err
	}
	release, err := m.ClaimPoller()
	if release == nil {
		return err
	}
	release() // so there is none: it leaves as soon as no list needs it
	return tellService(dutiesChanged)
}

func (m *machine) ClaimPoller() (release func(), err error) {
	if err := durable.MkdirUnsynced(m.RunDir(), 0o711); err != nil {
		return nil, err
	}
	lock := filelock.New(filepath.Join(m.RunDir(), "poller.lock"))
	if taken, err := lock.TryLock(); !taken {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}
