package origin

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/reserve"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
	"github.com/afterboot/afterboot/status"
)

// rewriteWait is how long a settings file may be unreadable. The guest agent rewrites it in place at every boot.
const rewriteWait = time.Minute

// agent is the origin of the requests that `enable` brings.
type agent struct {
	request.Agent
	place store.Place
	keys  host.Keys
}

func (o Origins) agent(req request.Request) agent { return agent{*req.Agent, o.Place, o.Machine} }

// files has Afterboot's copy first. The agent's own file may have a newer certificate.
func (a agent) files() []string {
	if a.Copy == "" {
		return []string{a.SettingsFile}
	}
	return []string{a.Copy, a.SettingsFile}
}

func (a agent) readers() (readers []reader) {
	for _, path := range a.files() {
		readers = append(readers, func(context.Context) (*Settings, error) { return a.read(path) })
	}
	return readers
}

func (a agent) readEnvelope(path string) (*settings.Envelope, error) {
	if !a.place.IsCopy(path) {
		return settings.ReadEnvelope(path)
	}
	content, err := a.place.ReadCopy(path)
	if err != nil {
		return nil, err
	}
	return settings.ParseEnvelope(path, content)
}

func (a agent) read(path string) (*Settings, error) {
	envelope, err := a.readEnvelope(path)
	if err != nil {
		return nil, err
	}
	sections, err := envelope.OpenWith(func(thumbprint string) (crypto.Decrypter, error) { return a.keys.Key(a.CertDir, thumbprint) })
	if err != nil {
		return nil, err
	}
	return parse(sections, strconv.Itoa(a.Sequence))
}

func (a agent) patience(why *failure.Error, spent time.Duration) time.Duration {
	if why.Code == failure.CertificateMissing {
		return a.deadline() - spent
	}
	return rewriteWait
}

func (a agent) deadline() time.Duration {
	envelope, err := a.readEnvelope(a.files()[0])
	if err != nil {
		return settings.DefaultDeadline
	}
	return settings.Sections{Public: envelope.Public}.Deadline()
}

// deliver draws on the reserve as far as the news is worth.
func (a agent) deliver(r report.Report) error {
	need := reserve.Routine
	if r.State.Final() {
		need = reserve.Vital
	} else if r.Obstacle != nil {
		need = reserve.Notable
	}
	err := reserve.Write(filepath.Dir(a.StatusFile), need, func() error { return status.Write(a.StatusFile, r.Status()) })
	if errors.Is(err, fs.ErrNotExist) { // the folder goes with an upgrade, and the new version's `enable` names another
		return nil
	}
	return err
}

// envelope returns the settings as the agent wrote them, still encrypted, and the digest of that under their number.
func (a agent) envelope(s *store.Store) (content []byte, digest string) {
	content, _ = settings.ReadEnvelopeFile(a.SettingsFile) // read says what is wrong with it
	return content, s.Key().Sum(fmt.Sprintf("%d\n%s", a.Sequence, content))
}

// FromInstalledExtension reports whether the guest agent sent this request, and still has its handler.
func FromInstalledExtension(req request.Request) bool {
	if req.Agent == nil {
		return false
	}
	_, err := os.Stat(filepath.Dir(req.Agent.SettingsFile))
	return err == nil
}
