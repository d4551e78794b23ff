// Package hold keeps a Kubernetes node out of scheduling from before the first step until after
// the last, and remembers across reboots and updates what is held and whether the node is serving.
package hold

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/settings"
)

const (
	recordName = "hold"
	retryEvery = time.Second
	// renewEvery is how soon a hold is placed again that someone has lifted, or that went with its Node.
	renewEvery = 30 * time.Second
	tryTimeout = 10 * time.Second
	// refusalGrace lets a role binding, or the Node authorizer's view of a new node, catch up.
	refusalGrace = 3 * time.Second
)

// Node is this machine's Node in the cluster. See kube.Node for each method.
type Node interface {
	Hold(ctx context.Context) (warning string, err error)
	Release(ctx context.Context) error
	Remove(ctx context.Context) error
	Tell(ctx context.Context, progress kube.Progress) error
}

// Config is what a Keeper works with.
type Config struct {
	Store   *checkpoint.Store
	Kubelet host.Kubelet
	Connect func(settings.Kubernetes) Node
	// Wanted is the request's kubernetes key, or nil.
	Wanted  *settings.Kubernetes
	Request int
}

// State is how the hold stands, for a status.
type State struct {
	// Held says that the hold has been placed. Obstacle is what keeps it from being placed, renewed or lifted.
	Held     bool
	Obstacle *failure.Error
	Warnings []string
}

// Keeper looks after the hold during one pass over the steps.
type Keeper struct {
	Config
	node   Node // nil without a kubernetes key
	mine   int  // the index in record.Holds of the hold that the request wants, or -1
	worker *worker
	// lifting says that Release has begun, after which nothing is placed again.
	lifting bool

	mu          sync.Mutex
	record      record
	state       State
	placed      bool // with the API server, in this pass
	deniedSince time.Time
	refusal     *failure.Error // the latest denial, once they have lasted for refusalGrace
}

// Open returns a Keeper that has not done anything yet.
func Open(config Config) (*Keeper, error) {
	k := &Keeper{Config: config, mine: -1}
	var err error
	k.record, err = checkpoint.Load[record](config.Store, recordName)
	k.state.Held = slices.ContainsFunc(k.record.Holds, func(p placement) bool { return p.Confirmed || p.Hold == settings.HoldKubelet })
	return k, err
}

// Unsettled reports whether a hold that could not be placed, or lifted, is worth trying further.
func (k *Keeper) Unsettled() bool {
	state := k.State()
	return state.Obstacle != nil && !refuses(state.Obstacle) && (k.lifting || !state.Held)
}

// Lifting reports whether Release has begun and not succeeded.
func (k *Keeper) Lifting() bool { return k.lifting && k.Holding() }

// State returns how the hold stands.
func (k *Keeper) State() State {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.state
}

func (k *Keeper) update(edit func(*State)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	edit(&k.state)
}

func (k *Keeper) warn(warning string) {
	k.update(func(s *State) {
		if warning != "" && !slices.Contains(s.Warnings, warning) {
			s.Warnings = append(slices.Clip(s.Warnings), warning)
		}
	})
}

// try makes one call to the API server. It is never cancelled: a write
// that was given up on could still land, after one that should follow it.
func try(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), tryTimeout)
	defer cancel()
	return call(ctx)
}
