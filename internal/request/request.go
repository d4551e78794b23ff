// Package request is what someone asked the runner to do: where the settings are, and where to report.
// A request is stored, so it holds paths and never the settings themselves.
package request

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/afterboot/afterboot/internal/azure/goalstate"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
	"github.com/afterboot/afterboot/status"
)

// Request comes from the guest agent, from `afterboot apply`, or from the platform by early start.
type Request struct {
	// ID is the checkpoint's number for this request.
	ID       int       `json:"id"`
	Received time.Time `json:"received"`
	Agent    *Agent    `json:"agent,omitempty"`
	Files    *Files    `json:"files,omitempty"`
	Early    *Early    `json:"early,omitempty"`
	// Carrier is what called `afterboot apply`, unless a person did.
	Carrier *host.Carrier `json:"carrier,omitempty"`
	// Sealed is a keyed hash of Envelope, which tells a repeat when the certificate is gone.
	Sealed string `json:"sealed,omitempty"`
	// Env is what the runner keeps of the caller's environment.
	Env host.Env `json:"env,omitempty"`
}

// Agent is where the guest agent keeps one sequence number's files.
type Agent struct {
	Sequence     int    `json:"sequence"`
	SettingsFile string `json:"settingsFile"`
	CertDir      string `json:"certDir"`
	StatusFile   string `json:"statusFile"`
	LogDir       string `json:"logDir"`
	EventsDir    string `json:"eventsDir,omitempty"`
}

// MoveBeside has a sequence number report where a later one does.
func (a *Agent) MoveBeside(later Agent) {
	a.StatusFile = status.Path(filepath.Dir(later.StatusFile), a.Sequence)
	a.LogDir, a.EventsDir = later.LogDir, later.EventsDir
}

// Early says which settings were fetched from the platform. They are on no disk, so they are fetched again if need be.
type Early struct {
	Extension string `json:"extension"`
	Sequence  int    `json:"sequence"`
}

// Sequence returns Azure's number for the settings. A nil request has none, nor has one from `afterboot apply`.
func (r *Request) Sequence() (int, bool) {
	switch {
	case r == nil:
	case r.Early != nil:
		return r.Early.Sequence, true
	case r.Agent != nil:
		return r.Agent.Sequence, true
	}
	return 0, false
}

// Files are the absolute paths that were given to `afterboot apply`, or those of their copies.
type Files struct {
	Public    string `json:"public"`
	Protected string `json:"protected,omitempty"`
}

// NewFiles checks that settings files can be read again after a reboot, and that secrets are private. Protected may be "".
func NewFiles(public, protected string) (*Files, error) {
	files := &Files{Public: public, Protected: protected}
	for _, path := range []*string{&files.Public, &files.Protected} {
		if *path == "" {
			continue
		}
		if info, err := os.Stat(*path); err == nil && !info.Mode().IsRegular() {
			return nil, failure.New(failure.SettingsUnreadable, "Save the settings in a file that outlasts a reboot.",
				"%s is not a regular file, so it could not be read again", *path)
		}
		absolute, err := filepath.Abs(*path)
		if err != nil {
			return nil, err
		}
		*path = absolute
	}
	if err := files.checkPrivacy(); err != nil {
		return nil, err
	}
	return files, nil
}

// Opened is a request's settings, in memory only.
type Opened struct {
	Settings *settings.Settings
	// Content identifies the request: its sequence number and the plain text of its settings.
	// Ciphertext cannot, as it changes with the certificate, nor the number, as that can restart.
	Content string
	// Sequence is the platform's number for settings that early start has fetched.
	Sequence int

	public    []byte // as it was written
	canonical settings.Sections
}

// Open reads, decrypts and checks the settings. Those of an early run are fetched, in one try.
func (r Request) Open() (*Opened, error) {
	if r.Early != nil {
		return r.Fetcher()(context.Background())
	}
	sections, origin, err := r.read()
	if err != nil {
		return nil, err
	}
	return open(sections, origin)
}

// Fetcher returns a function that opens the settings which the platform has for an early run. Its tries
// share one client. The settings' Content is the one that the agent's request will have.
func (r Request) Fetcher() func(context.Context) (*Opened, error) {
	client := goalstate.New(r.Early.Extension, r.Env.Get)
	return func(ctx context.Context) (*Opened, error) {
		goal, err := client.Fetch(ctx)
		if err != nil {
			return nil, err
		}
		opened, err := open(goal.Sections, strconv.Itoa(goal.Sequence))
		if err == nil {
			opened.Sequence = goal.Sequence
		}
		return opened, err
	}
}

func open(sections settings.Sections, origin string) (*Opened, error) {
	parsed, err := settings.Parse(sections)
	if err != nil {
		return nil, err
	}
	canonical, err := sections.JSON()
	if err != nil {
		return nil, err
	}
	content := fmt.Sprintf("%s\n%s\n%s", origin, canonical.Public, canonical.Protected)
	return &Opened{Settings: parsed, Content: content, public: sections.Public, canonical: canonical}, nil
}

func (r Request) read() (sections settings.Sections, origin string, err error) {
	if r.Files != nil {
		sections, err = settings.ReadFiles(r.Files.Public, r.Files.Protected)
		return sections, "apply", err
	}
	envelope, err := settings.ReadEnvelope(r.Agent.SettingsFile)
	if err != nil {
		return settings.Sections{}, "", err
	}
	sections, err = envelope.Open(r.Agent.CertDir)
	return sections, strconv.Itoa(r.Agent.Sequence), err
}

// Envelope is the sequence number and the settings as the agent wrote them, still encrypted.
func (r Request) Envelope() string {
	if r.Agent == nil {
		return ""
	}
	file, _ := settings.ReadEnvelopeFile(r.Agent.SettingsFile) // Open says what is wrong with it
	return fmt.Sprintf("%d\n%s", r.Agent.Sequence, file)
}

// Deadline is the request's deadline as far as it can be known without its certificate.
func (r Request) Deadline() time.Duration {
	if r.Agent != nil {
		if envelope, err := settings.ReadEnvelope(r.Agent.SettingsFile); err == nil {
			return settings.Sections{Public: envelope.Public}.Deadline()
		}
	}
	return settings.DefaultDeadline
}

// StatusFile is where the guest agent looks for this request's status, or "".
func (r Request) StatusFile() string {
	if r.Agent == nil {
		return ""
	}
	return r.Agent.StatusFile
}

// FromInstalledExtension reports whether the guest agent sent this request, and still has its handler. It may be nil.
func (r *Request) FromInstalledExtension() bool {
	if r == nil || r.Agent == nil {
		return false
	}
	_, err := os.Stat(filepath.Dir(r.Agent.SettingsFile))
	return err == nil
}
