// Package node keeps a Kubernetes node out of scheduling from before the first step until after
// the last, and remembers across reboots and updates what is held and whether the node is serving.
package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/store"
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
	Store   *store.Store
	Machine host.Machine
	Connect func(settings.Kubernetes) Node
	// Wanted is the request's kubernetes key, or nil.
	Wanted  *settings.Kubernetes
	Request int
}

// Keeper looks after the hold during one pass over the steps.
type Keeper struct {
	Config
	node   Node // nil without a kubernetes key
	mine   int  // the index in record.Holds of the hold that the request wants, or -1
	worker *worker

	mu          sync.Mutex
	record      record
	hold        lifecycle.Hold
	warnings    []string
	placed      bool // with the API server, in this pass
	deniedSince time.Time
}

// Open returns a Keeper that has not done anything yet.
func Open(config Config) (*Keeper, error) {
	k := &Keeper{Config: config, mine: -1}
	var err error
	k.record, err = store.Load[record](config.Store, recordName)
	k.hold.Placed = slices.ContainsFunc(k.record.Holds, func(p placement) bool { return p.Confirmed || p.Hold == settings.HoldKubelet })
	return k, err
}

// Hold returns how the hold stands.
func (k *Keeper) Hold() lifecycle.Hold {
	k.mu.Lock()
	defer k.mu.Unlock()
	hold := k.hold
	hold.Wanted = len(k.record.Holds) > 0
	hold.Serving = k.record.ReleasedIn != 0
	worthTrying := hold.Obstacle != nil && !refuses(hold.Obstacle)
	hold.Unsettled = worthTrying && (hold.Lifting || !hold.Placed)
	return hold
}

// Warnings says what has not gone as it should, although the steps can go on.
func (k *Keeper) Warnings() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.warnings)
}

func (k *Keeper) update(edit func(*lifecycle.Hold)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	edit(&k.hold)
}

func (k *Keeper) warn(warning string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if warning != "" && !slices.Contains(k.warnings, warning) {
		k.warnings = append(k.warnings, warning)
	}
}

// try makes one call to the API server. It is never cancelled: a write
// that was given up on could still land, after one that should follow it.
func try(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), tryTimeout)
	defer cancel()
	return call(ctx)
}
