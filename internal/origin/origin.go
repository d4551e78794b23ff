// Package origin knows where requests come from: the guest agent, `afterboot apply` and early start.
// It opens the settings of each, and delivers the status to the one that takes it, the guest agent.
package origin

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/azure/goalstate"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/vmkey"
	"github.com/afterboot/afterboot/settings"
)

// Origins serves requests from every origin.
type Origins struct {
	Machine host.Machine
	Place   store.Place
}

// Settings are opened settings, with the text that they came from.
type Settings struct {
	request.Opened
	written, canonical settings.Sections
	// Keeping is set for new settings whose secrets have come on standard input. Certificate is the one to encrypt them to.
	Keeping     request.Keeping
	certificate *certificate
}

func parse(target settings.OS, sections settings.Sections, label string) (*Settings, error) {
	sections.OS = target
	parsed, err := settings.Parse(sections)
	if err != nil {
		return nil, err
	}
	canonical, err := sections.JSON()
	if err != nil {
		return nil, err
	}
	s := &Settings{written: sections, canonical: canonical}
	s.Settings = parsed
	s.Content = fmt.Sprintf("%s\n%s\n%s", label, canonical.Public, canonical.Protected)
	switch {
	case !parsed.IsCustomScript():
	case target == settings.Windows:
		s.Style = request.StreamsStyle
	default:
		s.Style = request.CustomScriptStyle
	}
	return s, nil
}

// labelOf returns the first line of a request's Content.
func labelOf(req request.Request) string {
	if sequence, has := req.Sequence(); has {
		return strconv.Itoa(sequence)
	}
	return applyLabel
}

// Read reads, decrypts and checks a request's settings. Those of an early run are fetched, in one try.
func (o Origins) Read(ctx context.Context, req request.Request) (*Settings, error) {
	switch {
	case req.Files != nil:
		return o.readFiles(*req.Files)
	case req.Early != nil:
		return fetch(ctx, o.Machine.OS(), goalstate.New(req.Early.Extension, req.Env.Get))
	}
	return o.decrypt(*req.Agent)
}

// Open opens the settings of a request in the queue. If they have been opened before, they must still be the same.
func (o Origins) Open(ctx context.Context, record *lifecycle.Record, key vmkey.Key) (*request.Opened, error) {
	s, err := o.Read(ctx, record.Request)
	if err == nil && record.Digest != "" && key.Sum(s.Content) != record.Digest {
		err = failure.New(failure.SettingsUnreadable, "Deploy the settings again.",
			"the settings have changed on disk since they were accepted")
	}
	if err == nil {
		return &s.Opened, nil
	}
	if record.Agent != nil && record.Agent.Copy != "" { // the agent's own file may have a newer certificate
		uncopied := *record
		uncopied.Agent = new(*record.Agent)
		uncopied.Agent.Copy = ""
		if opened, err := o.Open(ctx, &uncopied, key); err == nil {
			return opened, nil
		}
	}
	return nil, err
}

// CheckNew applies the rules for new settings. They spare those that this machine has taken before and still
// answers for, under whatever number they come again, so that a stricter release stops no fleet.
func (o Origins) CheckNew(opened *request.Opened) error {
	problems := opened.Settings.CheckNew(opened.Settings.Steps)
	if problems == nil {
		return nil
	}
	vm, _ := o.Machine.VMID() // without it there is no state to spare
	s, err := store.Open(o.Place, vm)
	if err != nil {
		return problems
	}
	q, _ := s.Queue()
	_, sections, _ := strings.Cut(opened.Content, "\n")
	for _, known := range []*lifecycle.Record{q.Current, q.Displaced} {
		if known != nil && known.Digest == s.Key().Sum(labelOf(known.Request)+"\n"+sections) {
			return nil
		}
	}
	return problems
}

// Keep stores Afterboot's own copies of a request's settings, and returns the request with their paths. No secret is
// copied in plain text. Opened is nil if the guest agent's cannot be opened. The caller must have the store's lock.
func (o Origins) Keep(s *store.Store, req request.Request, opened *Settings) (_ request.Request, err error) {
	if req.Files != nil {
		req.Files, err = o.keepFiles(s, *req.Files, opened)
		return req, err
	}
	envelope, _ := settings.ReadEnvelopeFile(req.Agent.SettingsFile) // Read says what is wrong with it
	req.EnvelopeDigest = s.Key().Sum(fmt.Sprintf("%d\n%s", req.Agent.Sequence, envelope))
	req.Agent = new(*req.Agent)
	req.Agent.Copy, err = s.KeepCopy(req.EnvelopeDigest, envelope)
	return req, err
}
