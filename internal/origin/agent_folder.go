package origin

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/status"
)

// TidyAgentFolder empties the guest agent's settings files beside its latest, as they may hold secrets that have been
// replaced. It spares those that may yet be read, and those whose `enable` is still to come. The caller must have the store's lock.
func (Origins) TidyAgentFolder(q lifecycle.Queue) error {
	var latest *request.Request
	needed := map[string]bool{}
	for _, record := range q.Records() {
		if record.Agent == nil {
			continue
		}
		if latest == nil || record.Received.After(latest.Received) {
			latest = &record.Request
		}
		if record != q.Displaced && !slices.Contains(q.Leaving, record) {
			needed[record.Agent.SettingsFile] = true
		}
	}
	if latest == nil {
		return nil
	}
	needed[latest.Agent.SettingsFile] = true

	statusDir := filepath.Dir(latest.Agent.StatusFile)
	durable.RemoveLeftovers(statusDir)
	dir := filepath.Dir(latest.Agent.SettingsFile)
	entries, _ := os.ReadDir(dir) // an upgrade takes it away
	var err error
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); !needed[path] {
			err = errors.Join(err, emptyIfAnswered(path, statusDir))
		}
	}
	return err
}

// emptyIfAnswered empties a settings file that has had a status since it was written.
// It keeps the file's time, because the agent and handlers take the file written last for the current one.
func emptyIfAnswered(path, statusDir string) error {
	name, isSettings := strings.CutSuffix(filepath.Base(path), ".settings")
	sequence, err := strconv.Atoi(name)
	if !isSettings || err != nil {
		return nil
	}
	written, err := os.Stat(path)
	if err != nil || written.Size() == 0 {
		return nil
	}
	told, err := os.Stat(status.Path(statusDir, sequence))
	if err != nil || told.ModTime().Before(written.ModTime()) {
		return nil
	}
	if err := os.Truncate(path, 0); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, written.ModTime())
}
