package runner

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/status"
)

var settingsFileName = lazy.Compile(`^(\d+)\.settings$`)

// EmptyOlderSettings empties the guest agent's settings files beside its latest, as they may hold secrets that have been replaced.
// It spares those in force, and those that have no status yet, whose `enable` is still to come.
func EmptyOlderSettings(m Machine, latest request.Agent) error {
	d, err := openDesk(m)
	if err != nil {
		return err
	}
	return locked(m, func() error {
		q, err := d.queue()
		if err != nil {
			return err
		}
		needed := append(settingsFiles(q.Current, q.latest()), latest.SettingsFile)
		dir := filepath.Dir(latest.SettingsFile)
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			if !slices.Contains(needed, path) && hasStatus(entry, filepath.Dir(latest.StatusFile)) {
				err = errors.Join(err, empty(path))
			}
		}
		return err
	})
}

// hasStatus reports whether an entry is a settings file that has had a status since it was written.
func hasStatus(entry os.DirEntry, statusDir string) bool {
	match := settingsFileName().FindStringSubmatch(entry.Name())
	if match == nil {
		return false
	}
	written, err := entry.Info()
	if err != nil {
		return false
	}
	sequence, _ := strconv.Atoi(match[1])
	answered, err := os.Stat(status.Path(statusDir, sequence))
	return err == nil && !answered.ModTime().Before(written.ModTime())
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
