// Package publish keeps a list's entry under outputUri true to its records.
//
// It is told of no event. It looks at the records, and writes the entry if that differs from the one that has arrived.
// So whatever cuts it off, the next publisher knows what is owed.
package publish

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

const (
	lookEvery = time.Second
	// longestPause lies between two tries that fail.
	longestPause = time.Minute
	// leaveWait is the most that an entry delays a shutdown.
	leaveWait = 2 * time.Second
)

// Config is what entries are written with.
type Config struct {
	Machine host.Machine
	Store   *store.Store
	// Read is origin.Origins.Output.
	Read    func(request.Request) *settings.Settings
	Outputs job.Outputs
}

// Publisher writes one list's entries in the background. It does nothing for a list that has no outputUri.
type Publisher struct {
	writer  *writer
	stop    context.CancelFunc
	running sync.WaitGroup
	// asks has the requests for an urgent round, and wakes has those for an early look.
	asks  chan chan error
	wakes chan struct{}
	// finished is the list as Finish last found it.
	finished *moment

	mu sync.Mutex
	// inForce has the settings of the latest pass.
	inForce *opened
	trouble error
}

type opened struct {
	record   *lifecycle.Record
	settings *settings.Settings
}

type moment struct {
	queue   lifecycle.Queue
	arrived time.Time
}

// Open starts on what earlier runners have left owing. The caller must close it, and must not have the store's lock.
func Open(config Config) *Publisher {
	p := &Publisher{writer: newWriter(config), asks: make(chan chan error), wakes: make(chan struct{}, 1)}
	if p.isNeeded() { // now, since newer settings are about to take the way to an earlier outputUri with them
		p.writer.load()
		p.writer.look()
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	p.running.Go(func() { p.run(ctx) })
	return p
}

// Use hands over the settings of a pass that has begun.
func (p *Publisher) Use(record *lifecycle.Record, with *request.Opened) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inForce = &opened{record, with.Settings}
	select {
	case p.wakes <- struct{}{}:
	default:
	}
}

func (p *Publisher) settingsInForce() *opened {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inForce
}

func (p *Publisher) isNeeded() bool {
	inForce := p.settingsInForce()
	hasOutput := inForce != nil && inForce.settings.OutputURI != ""
	return hasOutput || HasEntry(p.writer.Store)
}

func (p *Publisher) run(ctx context.Context) {
	pauses := backoff.ExponentialBackOff{InitialInterval: 2 * lookEvery, Multiplier: 2, MaxInterval: longestPause, RandomizationFactor: 0.5}
	var used *opened
	for pause := time.Duration(0); ; {
		var asker chan error
		select {
		case <-ctx.Done():
			return
		case asker = <-p.asks:
		case <-p.wakes:
		case <-time.After(pause):
		}
		var err error
		if p.isNeeded() {
			if inForce := p.settingsInForce(); inForce != used {
				used = inForce
				p.writer.use(inForce.record, inForce.settings).isWhole = true
			}
			err = p.writer.round(ctx, asker != nil)
		}
		p.setTrouble(err)
		if asker != nil {
			asker <- err
		}
		if err == nil {
			pauses.Reset()
			pause = lookEvery
		} else {
			pause = retry.WaitAfter(err) + pauses.NextBackOff()
		}
	}
}

func (p *Publisher) setTrouble(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trouble = err
}

func (p *Publisher) latestTrouble() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.trouble
}

// Flush makes one try at an entry that is behind, for no longer than ctx lasts.
func (p *Publisher) Flush(ctx context.Context) { _ = p.flush(ctx) } // Warnings has the error

func (p *Publisher) flush(ctx context.Context) error {
	if !p.isNeeded() || ctx.Err() != nil {
		return ctx.Err()
	}
	answer := make(chan error, 1)
	asks := p.asks
	for {
		select {
		case asks <- answer:
			asks = nil
		case err := <-answer:
			return err
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) && p.latestTrouble() == nil {
				p.setTrouble(unanswered())
			}
			return ctx.Err()
		}
	}
}

// Warnings says why the entry is behind, in a lower-case clause.
func (p *Publisher) Warnings() []string {
	trouble := p.latestTrouble()
	if trouble == nil {
		return nil
	}
	why := failure.From(trouble)
	return []string{fmt.Sprintf("the machine's state had not reached outputUri (%s): %s. %s", why.Code, why.Cause, strings.TrimSuffix(why.Advice, "."))}
}

func (p *Publisher) momentOf(q lifecycle.Queue) *moment {
	latest, _ := store.Load[arrival](p.writer.Store, arrivalRecord) // damage is for the queue's reader to report
	return &moment{q, latest.Received}
}

// HasWork reports whether Finish has yet to be called for the list as it is now.
func (p *Publisher) HasWork(q lifecycle.Queue) bool {
	return p.isNeeded() && !reflect.DeepEqual(p.momentOf(q), p.finished)
}

// Finish is for a runner that has nothing else to do. It waits for the entry to arrive, but no longer than patience. What it gives up on stays owed.
func (p *Publisher) Finish(ctx context.Context, patience time.Duration) error {
	q, _ := p.writer.Store.Queue() // the entry tells of damage
	began := p.momentOf(q)
	waits, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if p.flush(waits) != nil { // it is tried again in the background
		_ = poll.Until(waits, lookEvery, 0, func() (bool, error) { return p.latestTrouble() == nil, nil })
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	p.finished = began
	return p.latestTrouble()
}

// Leave is Finish for a runner that has to stop. It gives the entry a moment, unless storage is known to be in trouble.
func (p *Publisher) Leave() {
	if p.latestTrouble() == nil {
		ctx, cancel := context.WithTimeout(context.Background(), leaveWait)
		defer cancel()
		p.Flush(ctx)
	}
}

// Close cuts off what is on its way.
func (p *Publisher) Close() {
	p.stop()
	p.running.Wait()
	p.writer.close()
}
