// Package request is what someone has asked of Afterboot: where the settings are, and where to report.
// A request is stored, so it holds paths and never the steps or a secret.
package request

import (
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

// Request comes from one origin: the guest agent, `afterboot apply`, or the platform by early start.
type Request struct {
	// ID numbers this VM's requests. Unlike Azure's sequence number it never restarts.
	ID int `json:"id"`
	// Received tells one submission from another, also of the same request.
	Received time.Time `json:"received"`
	Agent    *Agent    `json:"agent,omitempty"`
	Files    *Files    `json:"files,omitempty"`
	Early    *Early    `json:"early,omitempty"`
	// Carrier is what called `afterboot apply`, unless a person did.
	Carrier *host.Carrier `json:"carrier,omitempty"`
	// EnvelopeDigest is a keyed hash of the agent's file, which tells a repeat when the certificate is gone.
	EnvelopeDigest string `json:"sealed,omitempty"`
	// Env is what the runner keeps of the caller's environment.
	Env host.Env `json:"env,omitempty"`
	// Kubernetes is that key of the settings, if it is valid. It leads to the Node even if the settings are of no use.
	Kubernetes *settings.Kubernetes `json:"kubernetes,omitempty"`
}

// Agent is where the guest agent keeps one sequence number's files.
type Agent struct {
	Sequence     int    `json:"sequence"`
	SettingsFile string `json:"settingsFile"`
	// Copy is Afterboot's own copy of SettingsFile, which outlasts the agent's folder.
	Copy       string `json:"copy,omitempty"`
	CertDir    string `json:"certDir"`
	StatusFile string `json:"statusFile"`
	LogDir     string `json:"logDir"`
	EventsDir  string `json:"eventsDir,omitempty"`
}

// Files are the absolute paths that were given to `afterboot apply`, or those of Afterboot's copies.
type Files struct {
	Public    string `json:"public"`
	Protected string `json:"protected,omitempty"`
	// Input is the protected section while Protected is StandardInput, which it never is in a stored request.
	Input string `json:"-"`
	// Keeping is set if that section has come on standard input, and holds a secret. Protected then names its copy.
	Keeping Keeping `json:"keeping,omitempty"`
}

// StandardInput stands for it in place of a file's name.
const StandardInput = "-"

// Keeping is how secrets from standard input are kept.
type Keeping string

// The ways of keeping them.
const (
	// Encrypted means on the disk, encrypted to a certificate of the guest agent.
	Encrypted Keeping = "encrypted"
	InMemory  Keeping = "inMemory"
)

// Keeps reports whether the request has secrets from standard input, which are kept in this way.
func (r Request) Keeps(way Keeping) bool { return r.Files != nil && r.Files.Keeping == way }

// EssentialEnv returns what is worth storing of Env. What a caller pipes in it often has in a variable too, as under Run Command.
func (r Request) EssentialEnv() host.Env {
	if r.Files != nil && r.Files.Protected == StandardInput {
		return r.Env.Essential().WithoutCustom()
	}
	return r.Env.Essential()
}

// Early says which settings were fetched from the platform. They are on no disk, so they are fetched again if need be.
type Early struct {
	Extension string `json:"extension"`
	Sequence  int    `json:"sequence"`
}

// Sequence returns Azure's number for the settings. A request from `afterboot apply` has none.
func (r Request) Sequence() (int, bool) {
	switch {
	case r.Early != nil:
		return r.Early.Sequence, true
	case r.Agent != nil:
		return r.Agent.Sequence, true
	}
	return 0, false
}

// SharesStatus reports whether two requests have one status file, as when sequence numbers restart.
func (r Request) SharesStatus(other Request) bool {
	return r.Agent != nil && other.Agent != nil && r.Agent.StatusFile == other.Agent.StatusFile
}

// Paths returns the files that the settings are read from.
func (r Request) Paths() []string {
	switch {
	case r.Files != nil:
		return []string{r.Files.Public, r.Files.Protected}
	case r.Agent != nil:
		return []string{r.Agent.Copy, r.Agent.SettingsFile}
	}
	return nil
}

// Style is the wording of a request's status.
type Style string

// The styles.
const (
	StepsStyle Style = ""
	// CustomScriptStyle is Custom Script's own text, which tools parse.
	CustomScriptStyle Style = "customScript"
	// StreamsStyle is Custom Script's too, with the command's output in the substatuses StdOut and StdErr.
	StreamsStyle Style = "streams"
)

// IsCustomScript reports whether the style is one of Custom Script's.
func (s Style) IsCustomScript() bool { return s == CustomScriptStyle || s == StreamsStyle }

// Opened is a request's settings, in memory only.
type Opened struct {
	Settings *settings.Settings
	Style    Style
	// Content identifies the request: its sequence number and the plain text of its settings.
	// Ciphertext cannot, as it changes with the certificate, nor the number, as that can restart.
	Content string
	// Sequence is the platform's number for settings that early start has fetched.
	Sequence int
}
