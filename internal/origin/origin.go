// Package origin knows where requests come from: the guest agent, `afterboot apply` and early start.
// An origin opens its settings and delivers its status.
package origin

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/vmkey"
	"github.com/afterboot/afterboot/settings"
)

// origin is one way for settings to arrive.
type origin interface {
	// readers has a function for each place that the settings may be in, the best first.
	readers() []reader
	deliver(report.Report) error
	// patience is how long settings that fail to open like this are worth trying again.
	patience(why *failure.Error, spent time.Duration) time.Duration
}

type reader func(context.Context) (*Settings, error)

// Origins serves requests from every origin.
type Origins struct {
	Machine host.Machine
	Place   store.Place
}

func (o Origins) of(req request.Request) origin {
	switch {
	case req.Files != nil:
		return apply{*req.Files, o.Place}
	case req.Early != nil:
		return early{req}
	}
	return o.agent(req)
}

// Settings are opened settings, with the text that they came from.
type Settings struct {
	request.Opened
	written, canonical settings.Sections
}

func parse(sections settings.Sections, label string) (*Settings, error) {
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
	if parsed.IsCustomScript() {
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
	return o.read(ctx, req, func(*Settings) error { return nil })
}

func (o Origins) read(ctx context.Context, req request.Request, accept func(*Settings) error) (*Settings, error) {
	var first error
	for _, read := range o.of(req).readers() {
		s, err := read(ctx)
		if err == nil {
			err = accept(s)
		}
		if err == nil {
			return s, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// Open opens the settings of a request in the queue. If they have been opened before, they must still be the same.
func (o Origins) Open(ctx context.Context, record *lifecycle.Record, key vmkey.Key) (*request.Opened, error) {
	s, err := o.read(ctx, record.Request, func(s *Settings) error {
		if record.Digest != "" && key.Sum(s.Content) != record.Digest {
			return failure.New(failure.SettingsUnreadable, "Run `afterboot apply` again, or update the extension.",
				"the settings have changed on disk since they were accepted")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &s.Opened, nil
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

// Patience returns how long a request's settings are worth trying again after this failure. Spent is what it has had of its deadline.
func (o Origins) Patience(req request.Request, why *failure.Error, spent time.Duration) time.Duration {
	return o.of(req).patience(why, spent)
}

// Deadline returns a request's deadline as far as it can be known without its certificate.
func (o Origins) Deadline(req request.Request) time.Duration {
	if req.Agent == nil {
		return settings.DefaultDeadline
	}
	return o.agent(req).deadline()
}

// Deliver writes a request's status, if its origin takes one.
func (o Origins) Deliver(req request.Request, r report.Report) error { return o.of(req).deliver(r) }
