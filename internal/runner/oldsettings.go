package runner

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/request"
)

var settingsFileName = regexp.MustCompile(`^\d+\.settings$`)

// EmptyOlderSettings empties the guest agent's settings files beside its latest, as they may hold secrets that have been replaced.
// It spares those in force. Only `enable` may call it: at any other time the agent may have written a file that it has yet to announce.
func EmptyOlderSettings(m Machine, latest string) error {
	d, err := openDesk(m)
	if err != nil {
		return err
	}
	return locked(m, func() error {
		q, err := d.queue()
		if err != nil {
			return err
		}
		needed := append(settingsFiles(q.Current, q.latest()), latest)
		entries, err := os.ReadDir(filepath.Dir(latest))
		for _, entry := range entries {
			path := filepath.Join(filepath.Dir(latest), entry.Name())
			if settingsFileName.MatchString(entry.Name()) && !slices.Contains(needed, path) {
				err = errors.Join(err, empty(path))
			}
		}
		return err
	})
}

// emptyReplacedSettings empties the file that `enable` had to spare, now that other settings are in force.
func (d desk) emptyReplacedSettings(q *queue, replaced *request.Request) {
	if replaced == nil || replaced.Agent == nil {
		return
	}
	needed := settingsFiles(q.Current)
	for _, repeated := range []*entry{q.Displaced, q.Refused} {
		if repeated != nil {
			needed = append(needed, settingsFiles(&repeated.Request)...)
		}
	}
	// When sequence numbers restart, newer settings come under an old name.
	rewritten := d.store.Key().Sum(replaced.Envelope()) != replaced.Sealed
	if !rewritten && !slices.Contains(needed, replaced.Agent.SettingsFile) {
		_ = empty(replaced.Agent.SettingsFile) // the next `enable` tries again, and logs a fault
	}
}

func settingsFiles(requests ...*request.Request) (paths []string) {
	for _, req := range requests {
		if req != nil && req.Agent != nil {
			paths = append(paths, req.Agent.SettingsFile)
		}
	}
	return paths
}

// empty keeps the file's time, because the agent and handlers take the file written last for the current one.
func empty(path string) error {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return err
	}
	if err := os.Truncate(path, 0); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, info.ModTime())
}
