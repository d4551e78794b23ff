package publish

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/azure/upload"
	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/fleet"
	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings"
)

// This file finds out which entry each destination should have. A destination is an outputUri, whatever its SAS.

// source is one request's settings, as far as they are known.
type source struct {
	*job.Job
	// destination is a keyed digest, or "" if the settings have no outputUri.
	destination string
	output      upload.Output
	// isWhole says that a pass runs by these settings, so that nothing of them is unknown.
	isWhole bool
}

// sourceKey changes when a late certificate has opened the settings.
type sourceKey struct {
	id     int
	digest string
}

func keyOf(r *lifecycle.Record) sourceKey { return sourceKey{id: r.ID, digest: r.Digest} }

// use makes these a request's settings. It takes nil for settings of which nothing can be read.
func (w *writer) use(r *lifecycle.Record, s *settings.Settings) *source {
	if earlier := w.sources[keyOf(r)]; earlier != nil {
		earlier.Close()
	}
	s = cmp.Or(s, &settings.Settings{})
	made := &source{Job: job.New(job.Config{Machine: w.Machine, Place: w.Store.Place, Settings: s, Env: r.Env})}
	if s.OutputURI != "" {
		made.destination = w.Store.Key().Sum(strings.TrimRight(trust.Display(s.OutputURI), "/"))
		made.output = w.Outputs(made.Job)
	}
	w.sources[keyOf(r)] = made
	return made
}

// state is the list at one moment.
type state struct {
	arrival arrival
	// requests are oldest first, and each has its report.
	requests []*lifecycle.Record
	reports  []report.Report
}

func (w *writer) readState() (now state, err error) {
	err = w.Store.WithQueue(func(q lifecycle.Queue) (err error) {
		facts := report.Facts{
			Queue: q, Progress: durable.ReadJSON[report.Progress](w.Store.Progress()), AddOutput: func(*report.Step, request.Style) {},
		}
		if facts.Steps, err = w.Store.Steps(); err != nil {
			return err
		}
		if now.arrival, err = store.Load[arrival](w.Store, arrivalRecord); err != nil {
			return err
		}
		for _, r := range []*lifecycle.Record{q.Current, q.Waiting, q.Following, q.Refused} {
			if r != nil {
				now.requests = append(now.requests, r)
				now.reports = append(now.reports, facts.Of(r))
			}
		}
		return nil
	})
	return now, err
}

// want is what one destination should have, and the settings that lead there, newest first.
type want struct {
	entry fleet.Entry
	ways  []*source
}

// look returns what each destination should have. If the state can no longer be read, that is the news.
func (w *writer) look() map[string]want {
	now, err := w.readState()
	if err != nil {
		now = w.state
		now.reports = slices.Repeat([]report.Report{report.OfError(err)}, len(now.requests))
	}
	w.state = now
	for _, r := range now.requests {
		if w.sources[keyOf(r)] == nil {
			w.use(r, w.Read(r.Request))
		}
	}
	wants := map[string]want{}
	received := map[int]time.Time{}
	for i, r := range now.requests {
		from := w.sources[keyOf(r)]
		entry := w.entryFor(r, now.reports[i], from)
		received[r.ID] = entry.Received
		mayBeUnusable := r.Digest == "" || r.Verdict != lifecycle.Open
		if mayBeUnusable { // its outputUri may be the very thing that is wrong, so the destinations of earlier settings hear of it too
			for destination, earlier := range wants {
				wants[destination] = want{entry, earlier.ways}
			}
		}
		if from.destination != "" {
			wants[from.destination] = want{entry, slices.Insert(wants[from.destination].ways, 0, from)}
		}
	}
	w.known.Received = received
	w.dropSources(wants)
	return wants
}

func (w *writer) entryFor(r *lifecycle.Record, view report.Report, from *source) fleet.Entry {
	entry := entryOf(view.OfList(w.Store.Name))
	entry.Received = cmp.Or(w.known.Received[r.ID], r.Received)
	entry.Label = from.Settings.Label
	if entry.Outcome == fleet.Refused && r.Received.Equal(w.state.arrival.Received) {
		entry.Label = cmp.Or(w.state.arrival.Label, entry.Label)
	}
	if len(r.Steps) > 0 && from.destination != "" {
		entry.Logs = upload.LogFolder(w.Store.Name, r.Request)
	}
	for _, other := range w.state.requests {
		entry = redacted(entry, w.sources[keyOf(other)].Hidden())
	}
	return entry
}

// dropSources forgets the settings of requests that have left. It keeps a way to each destination that is left behind with them.
func (w *writer) dropSources(wants map[string]want) {
	for key, from := range w.sources {
		if slices.ContainsFunc(w.state.requests, func(r *lifecycle.Record) bool { return keyOf(r) == key }) {
			continue
		}
		delete(w.sources, key)
		from.Close()
		if from.destination != "" {
			w.left[from.destination] = from
		}
	}
	maps.DeleteFunc(w.left, func(destination string, _ *source) bool { return len(wants[destination].ways) > 0 })
}
