package origin

import (
	"crypto"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/reserve"
	"github.com/afterboot/afterboot/settings"
	"github.com/afterboot/afterboot/status"
)

// rewriteWait is how long a settings file may be unreadable. The guest agent rewrites it in place at every boot.
const rewriteWait = time.Minute

// envelope returns the settings as the guest agent wrote them: from Afterboot's copy, if there is one.
func (o Origins) envelope(a request.Agent) (*settings.Envelope, error) {
	if a.Copy == "" {
		return settings.ReadEnvelope(a.SettingsFile)
	}
	content, err := o.Place.ReadCopy(a.Copy)
	if err != nil {
		return nil, err
	}
	return settings.ParseEnvelope(a.Copy, content)
}

// decrypt opens the settings that `enable` has brought.
func (o Origins) decrypt(a request.Agent) (*Settings, error) {
	envelope, err := o.envelope(a)
	if err != nil {
		return nil, err
	}
	sections, err := envelope.OpenWith(func(thumbprint string) (crypto.Decrypter, error) { return o.Machine.Key(a.CertDir, thumbprint) })
	if err != nil {
		return nil, err
	}
	return parse(o.Machine.OS(), sections, strconv.Itoa(a.Sequence))
}

// Patience returns how long a request's settings are worth trying again after this failure. Spent is what it has had of its deadline.
func (o Origins) Patience(req request.Request, why *failure.Error, spent time.Duration) time.Duration {
	switch {
	case req.Keeps(request.Encrypted) && why.Code == failure.SecretsGone:
		return keyWait
	case req.Agent == nil:
		return 0
	case why.Code == failure.CertificateMissing:
		return o.Deadline(req) - spent
	}
	return rewriteWait
}

// Deadline returns a request's deadline as far as it can be known without its certificate.
func (o Origins) Deadline(req request.Request) time.Duration {
	if req.Agent != nil {
		if envelope, err := o.envelope(*req.Agent); err == nil {
			return settings.Sections{Public: envelope.Public}.Deadline()
		}
	}
	return settings.DefaultDeadline
}

// Deliver writes a request's status, if the guest agent waits for one. It draws on the reserve as far as the news is worth.
func (Origins) Deliver(req request.Request, r report.Report) error {
	if req.Agent == nil {
		return nil
	}
	need := reserve.Routine
	if r.State.Final() {
		need = reserve.Vital
	} else if r.Obstacle != nil {
		need = reserve.Notable
	}
	file := req.Agent.StatusFile
	err := reserve.Write(filepath.Dir(file), need, func() error { return status.Write(file, r.Status()) })
	if errors.Is(err, fs.ErrNotExist) { // the folder goes with an upgrade, and the new version's `enable` names another
		return nil
	}
	return err
}

// FromInstalledExtension reports whether the guest agent sent this request, and still has its handler.
func FromInstalledExtension(record *lifecycle.Record) bool {
	return record.Agent != nil && durable.Exists(filepath.Dir(record.Agent.SettingsFile))
}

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
