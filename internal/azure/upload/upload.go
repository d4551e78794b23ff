// Package upload writes to outputUri, and sends the steps' logs there while the steps go on.
//
// A log is noted as owed before its step starts, and struck off once it has arrived whole.
// So whatever ends a pass, the next one knows what to make up for.
package upload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/store"
)

const (
	recordName = "uploads"
	// lastPauses is how many more times Finish waits out an obstacle, for lastPause each.
	lastPauses = 2
	lastPause  = 500 * time.Millisecond
)

// Config is what an Outbox works with.
type Config struct {
	Store    *store.Store
	StateDir string
	// Folder is where this request's logs go, below the VM's own.
	Folder string
	// Put makes one try, as Container.Put does. If it is nil, nothing is sent or owed.
	Put func(ctx context.Context, name string, log *output.Snapshot) error
}

// Outbox looks after the uploads during one pass over the steps.
type Outbox struct {
	config  Config
	ctx     context.Context
	stop    context.CancelFunc
	hurried context.Context // ends when Finish is called
	hurry   context.CancelFunc
	sending sync.WaitGroup
	pauses  int // taken since hurry

	mu       sync.Mutex
	owed     map[string]string // step to folder; this is the record
	latest   map[string]*parcel
	queue    []*parcel // the first is being sent
	failed   map[string]*failure.Error
	obstacle *failure.Error
}

// parcel is a step's logs at one moment.
type parcel struct {
	step, folder string
	logs         map[string]*output.Snapshot // by the blob's extension
}

// Open starts on what earlier passes left owing. The caller must call Finish.
func Open(config Config) (*Outbox, error) {
	owed, err := store.Load[map[string]string](config.Store, recordName)
	if err != nil {
		return nil, err
	}
	o := &Outbox{config: config, owed: map[string]string{}, latest: map[string]*parcel{}, failed: map[string]*failure.Error{}}
	o.ctx, o.stop = context.WithCancel(context.Background())
	o.hurried, o.hurry = context.WithCancel(context.Background())
	if config.Put == nil && len(owed) > 0 { // steps are about to replace those logs
		return o, o.save()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.Copy(o.owed, owed)
	for _, step := range slices.Sorted(maps.Keys(owed)) {
		o.latest[step] = o.enqueue(step)
	}
	return o, nil
}

func (o *Outbox) save() error { return store.Save(o.config.Store, recordName, o.owed) }

// Expect notes that a step is about to write to its log. Done sends it.
func (o *Outbox) Expect(step string) (done func(), err error) {
	if o.config.Put == nil {
		return func() {}, nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.latest, step)
	o.owed[step] = o.config.Folder
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.latest[step] = o.enqueue(step)
	}, o.save()
}

// SendSoFar sends the log of a step that is still running.
func (o *Outbox) SendSoFar(step string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, owed := o.owed[step]; owed {
		o.enqueue(step)
	}
}

// enqueue must be called with mu held.
func (o *Outbox) enqueue(step string) *parcel {
	p := &parcel{step: step, folder: o.owed[step], logs: map[string]*output.Snapshot{}}
	for extension, log := range map[string]output.Log{".log": output.Stdout(o.config.StateDir, step), ".err": output.Stderr(o.config.StateDir, step)} {
		if snapshot, err := log.Snapshot(); err == nil {
			p.logs[extension] = snapshot
		} else if !errors.Is(err, fs.ErrNotExist) {
			p.close()
			o.failed[step] = failure.From(err)
			return nil
		}
	}
	// One that has not had its turn would only be replaced.
	for i, waiting := range o.queue {
		if i > 0 && waiting.step == step && waiting.folder == p.folder {
			waiting.close()
			o.queue[i] = p
			return p
		}
	}
	if o.queue = append(o.queue, p); len(o.queue) == 1 {
		o.sending.Go(func() {
			for next := p; next != nil; {
				next = o.settle(next, o.send(next))
			}
		})
	}
	return p
}

func (p *parcel) close() {
	for _, log := range p.logs {
		log.Close()
	}
}

func (o *Outbox) send(p *parcel) error {
	for extension, log := range p.logs {
		err := retry.Loop{Blocked: o.blocked, Pause: o.pause}.Run(o.ctx, func() error {
			err := o.config.Put(o.ctx, p.folder+"/"+p.step+extension, log)
			if obstacle, ok := errors.AsType[*retry.Obstacle](err); ok && o.pauses >= lastPauses {
				return obstacle.Failure
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *Outbox) blocked(why *failure.Error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.obstacle = why
}

func (o *Outbox) pause(ctx context.Context, d time.Duration) {
	if retry.Sleep(o.hurried, d) != nil {
		o.pauses++
		retry.Pause(ctx, lastPause)
	}
}

// settle takes the parcel that was being sent off the queue, and returns the next, if any.
func (o *Outbox) settle(p *parcel, err error) *parcel {
	p.close()
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err == nil:
		o.obstacle = nil
		if delete(o.failed, p.step); o.latest[p.step] == p {
			delete(o.owed, p.step)
			_ = o.save() // at worst the log is sent again
		}
	case o.ctx.Err() == nil:
		o.failed[p.step], o.obstacle = failure.From(err), nil
	case o.obstacle != nil:
		o.failed[p.step] = o.obstacle
	default:
		o.failed[p.step] = failure.New(failure.UploadFailed, "Check the VM's network; the next update tries again.",
			"the upload was still under way when the run could wait no longer")
	}
	if o.queue = o.queue[1:]; len(o.queue) == 0 {
		return nil
	}
	return o.queue[0]
}

// Busy reports whether a log is on its way.
func (o *Outbox) Busy() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.queue) > 0
}

// Finish waits for the logs that are on their way, for no longer than ctx lasts. It waits out no obstacle that stays.
// What it gives up on stays owed.
func (o *Outbox) Finish(ctx context.Context) {
	o.hurry()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, o.stop)
	o.sending.Wait()
}

// Warnings says which logs have not arrived, and why, in a lower-case clause.
func (o *Outbox) Warnings() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	warning := func(what string, why *failure.Error) []string {
		return []string{fmt.Sprintf("%s (%s): %s. %s", what, why.Code, why.Cause, strings.TrimSuffix(why.Advice, "."))}
	}
	switch steps := slices.Sorted(maps.Keys(o.failed)); {
	case len(steps) == 1:
		return warning(fmt.Sprintf("the log of step %q was not uploaded", steps[0]), o.failed[steps[0]])
	case len(steps) > 1:
		return warning(fmt.Sprintf("the logs of %d steps were not uploaded", len(steps)), o.failed[steps[0]])
	case o.obstacle != nil:
		return warning("logs are not uploaded yet", o.obstacle)
	}
	return nil
}
