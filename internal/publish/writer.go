package publish

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/filelock"
	"github.com/afterboot/afterboot/internal/fleet"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/store"
)

const (
	tryTimeout = 20 * time.Second
	// oldDestinationTimeout is for a destination that the settings no longer name, and that may be gone.
	oldDestinationTimeout = 5 * time.Second
	// stepPause is the least time between two entries with the same outcome, so that a thousand quick steps are not a thousand writes.
	stepPause = 5 * time.Second
	// blobTick is the smallest difference that the times of a blob can show.
	blobTick  = time.Second
	lockEvery = 50 * time.Millisecond
)

// writer makes each destination have the entry that it should. It is for one goroutine at a time.
type writer struct {
	Config
	state   state
	sources map[sourceKey]*source
	// left has a way to each destination that no request names any more.
	left map[string]*source
	// known is the record, and stored is that as it was last read or written.
	known, stored published
	// sent is by destination.
	sent map[string]sent
	// notBefore follows a try that has failed.
	notBefore time.Time
}

// sent is an entry that has arrived.
type sent struct {
	digest  string
	outcome fleet.Outcome
	at      time.Time
}

func newWriter(config Config) *writer {
	return &writer{Config: config, sources: map[sourceKey]*source{}, left: map[string]*source{}, sent: map[string]sent{}}
}

func (w *writer) close() {
	for _, from := range w.sources {
		from.Close()
	}
}

// exclusively keeps a command and the runner from writing at once. Each looks at the list only once it has the lock.
func (w *writer) exclusively(ctx context.Context, write func() error) error {
	if err := durable.MkdirUnsynced(w.Store.RunDir, 0o711); err != nil {
		return err
	}
	lock := filelock.New(filepath.Join(w.Store.RunDir, "publish.lock"))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, lockEvery); err != nil {
		return err
	}
	w.load()
	return write()
}

// load keeps what could not be saved, unless another process has written the record meanwhile.
func (w *writer) load() {
	stored, err := store.Load[published](w.Store, publishedRecord)
	if err == nil && !sameRecord(stored, w.stored) {
		w.known = stored
		w.stored = stored
		clear(w.sent)
	}
}

// save spares the disk a write for the time alone. If it fails, the next round tries again.
func (w *writer) save() {
	news := w.known
	news.Heard = w.stored.Heard
	if sameRecord(news, w.stored) {
		return
	}
	if err := store.Save(w.Store, publishedRecord, w.known); err == nil {
		w.stored = w.known
	}
}

// sameRecord compares as the disk would, where a time has no monotonic reading.
func sameRecord(a, b published) bool {
	first, _ := json.Marshal(a) // it holds only texts and times
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// setResting leaves the map as it is, since the store shares it.
func (w *writer) setResting(destination, digest string) {
	resting := map[string]string{}
	maps.Copy(resting, w.known.Resting)
	resting[destination] = digest
	w.known.Resting = resting
}

func (w *writer) forget(destination string) {
	w.known.Resting = maps.Clone(w.known.Resting)
	delete(w.known.Resting, destination)
	delete(w.sent, destination)
	delete(w.left, destination)
}

// round makes one try at each destination that is behind. Unless it is urgent, it lets progress gather for a moment.
func (w *writer) round(ctx context.Context, urgent bool) error {
	return w.exclusively(ctx, func() (err error) {
		defer w.save()
		wants := w.look()
		for destination, want := range wants {
			if w.isBehind(destination, want.entry, urgent) {
				err = cmp.Or(err, w.send(ctx, destination, want))
			}
		}
		w.leaveOldDestinations(ctx, wants)
		w.known.Answered = w.state.arrival.Received
		return err
	})
}

func (w *writer) isBehind(destination string, entry fleet.Entry, urgent bool) bool {
	digest := w.digestOf(entry)
	if !entry.Outcome.IsAtWork() {
		return w.known.Resting[destination] != digest
	}
	last := w.sent[destination]
	age := time.Since(last.at)
	if last.digest == digest {
		return age >= fleet.Heartbeat
	}
	return urgent || last.outcome != entry.Outcome || age >= stepPause
}

// digestOf leaves the words for an obstacle to the heartbeat. Those of a wait for a turn change with each turn of any other machine.
func (w *writer) digestOf(entry fleet.Entry) string {
	if entry.Outcome.IsAtWork() {
		entry.Cause = ""
		entry.Advice = ""
		entry.Warnings = nil
	}
	entry.Received = entry.Received.UTC()
	text, _ := json.Marshal(entry) // it holds only texts, numbers and times
	return w.Store.Key().Sum(string(text))
}

// send first notes that the destination's entry is unknown. So whatever cuts it off, the entry stays owed.
func (w *writer) send(ctx context.Context, destination string, want want) (err error) {
	w.setResting(destination, "")
	delete(w.sent, destination)
	w.save()
	for _, way := range want.ways {
		failed := w.put(ctx, way, want.entry)
		if failed == nil {
			w.noteSent(destination, want.entry)
			return nil
		}
		if err == nil || retry.MayPass(failed) {
			err = failed
		}
	}
	return err
}

func (w *writer) noteSent(destination string, entry fleet.Entry) {
	digest := w.digestOf(entry)
	w.sent[destination] = sent{digest: digest, outcome: entry.Outcome, at: time.Now()}
	if !entry.Outcome.IsAtWork() {
		w.setResting(destination, digest)
	}
}

// put returns a *retry.Obstacle or a final failure, which is free of secrets.
func (w *writer) put(ctx context.Context, way *source, entry fleet.Entry) (err error) {
	retry.Pause(ctx, time.Until(w.notBefore))
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	entry.VM = w.known.VM
	if entry.VM.ID == "" {
		entry.VM, err = way.output.VM(ctx)
	}
	if err == nil {
		err = w.putIfUnchanged(ctx, way, entry)
	}
	if errors.Is(err, fetch.ErrReplaced) { // by an earlier runner, or by a request that was given up
		err = w.putIfUnchanged(ctx, way, entry)
	}
	switch {
	case err == nil:
		w.known.VM = entry.VM
		return nil
	case errors.Is(err, fetch.ErrReplaced):
		return &retry.Obstacle{Failure: failure.New(failure.UploadFailed, "See what else writes it.", "its blob keeps being replaced")}
	case ctx.Err() != nil:
		return &retry.Obstacle{Failure: unanswered()}
	}
	return retry.Reworded(err, failure.From(err).Redacted(way.Hidden()))
}

// putIfUnchanged writes only if the blob has not changed since the service's latest answer, which takes no right to read.
// So a request that was given up, and reaches the service after a later one, is refused.
func (w *writer) putIfUnchanged(ctx context.Context, way *source, entry fleet.Entry) error {
	entry.Time = time.Now()
	answered, err := way.output.PutEntry(ctx, entry, cmp.Or(w.known.Heard, time.Unix(0, 0)))
	if !answered.IsZero() {
		w.known.Heard = answered
	}
	mayYetArrive := retry.MayPass(err) || ctx.Err() != nil
	if mayYetArrive { // so the next must come in a later second
		w.notBefore = time.Now().Add(blobTick)
	}
	return err
}

func unanswered() *failure.Error {
	return failure.New(failure.UploadFailed, "Check the VM's network.", "the storage account has not answered in time")
}

// leaveOldDestinations makes one try at telling each destination that no request names any more.
func (w *writer) leaveOldDestinations(ctx context.Context, wants map[string]want) {
	for destination, way := range w.left {
		if _, hasEntry := w.known.Resting[destination]; hasEntry {
			w.sayRemoved(ctx, way)
		}
		w.forget(destination)
	}
	knowsAllDestinations := len(w.state.requests) == 1 && w.sources[keyOf(w.state.requests[0])].isWhole
	for destination := range w.known.Resting {
		if _, isWanted := wants[destination]; !isWanted && knowsAllDestinations { // there is no way to it any more
			w.forget(destination)
		}
	}
}

func (w *writer) sayRemoved(ctx context.Context, way *source) {
	ctx, cancel := context.WithTimeout(ctx, oldDestinationTimeout)
	defer cancel()
	defer way.Close()
	_ = w.put(ctx, way, w.removed()) // nothing is left to try again with
}

func (w *writer) removed() fleet.Entry {
	return fleet.Entry{Format: fleet.Format, List: w.Store.Name, Outcome: fleet.Removed, Received: time.Now()}
}
