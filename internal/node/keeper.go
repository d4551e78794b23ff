// Package node looks after this machine's Kubernetes node. It judges whether the node is new or serving,
// holds a new one until the last step is done, drains any before a reboot, and shows the outcome on it.
// What it has judged and what it holds is remembered across reboots and updates.
// Each list has a Keeper and a record of its own. See neighbours.go for how they share the node.
package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// Node is this machine's Node in the cluster. See kube.Node for each method.
type Node interface {
	HasKubelet() bool
	Look(ctx context.Context) (kube.Sight, error)
	Heartbeat(ctx context.Context) (string, error)

	Hold(ctx context.Context) (warning string, err error)
	Release(ctx context.Context, shared kube.Shared) error
	Remove(ctx context.Context, shared kube.Shared) error
	Cordon(ctx context.Context) (warning string, err error)
	Uncordon(ctx context.Context) error

	Pods(ctx context.Context) ([]kube.Pod, error)
	Intruders(ctx context.Context) ([]kube.Pod, error)
	Evict(ctx context.Context, pods []kube.Pod) ([]kube.Eviction, error)

	Tell(ctx context.Context, progress kube.Progress) error
	ShowServing(ctx context.Context) error
	ShowHealth(ctx context.Context, health kube.Health) error
	WithdrawHealth(ctx context.Context) error
}

// Cluster connects to this machine's Node.
type Cluster func(kube.Config) Node

// Kubernetes is the Cluster that talks to an API server.
func Kubernetes(config kube.Config) Node { return kube.New(config) }

// Config is what a Keeper works with.
type Config struct {
	Place store.Place
	// Store is the state in that place.
	Store *store.Store
	Access
	Cluster Cluster
	// Wanted is the request's kubernetes key, or nil.
	Wanted  *settings.Kubernetes
	Request int

	// borrowedWay stands in for a key that the request lacks. See findWay.
	borrowedWay settings.Kubernetes
}

// Keeper looks after the node during one pass over one list's steps.
// Hold and Warnings may be called at any time, and so may ShowHealth but during HoldEarly. The other methods are for one goroutine.
type Keeper struct {
	Config
	worker *worker

	// callLock is held by whoever decides on a call to the API server and makes it. See lockCalls.
	callLock chan struct{}
	// These belong to whoever holds callLock.
	throttle  throttle
	own       ownHold
	start     startFindings
	intruders *eviction  // the pods that beat the hold, while they are being evicted
	waitedFor []kube.Pod // a new node's pods that have had their time in this pass
	emptied   bool       // this pass has seen the ordinary pods leave, or has given them their time
	released  bool       // this pass has put the node into service

	// mu guards the rest.
	mu       sync.Mutex
	record   record
	state    state
	warnings []string
}

// state is what a pass knows of the node besides the record.
type state struct {
	// Hold has Placed, Obstacle, Lifting, Refusal, LeftTo and IsNode. The rest is derived.
	lifecycle.Hold
	// presumedServing stands in for a judgement while the API server cannot be asked.
	presumedServing bool
	// evicting says that pods which beat the hold may be left.
	evicting bool
	// draining says that Drain is at work, and uncordoning that it has failed to take its cordon back.
	draining, uncordoning bool
	// timesImageHold says that the image holds the kubelet for settings which may never come.
	timesImageHold bool
	// kubeletBegan is when this pass started the kubelet.
	kubeletBegan time.Time
}

// Open returns a Keeper that has not done anything yet.
func Open(config Config) (*Keeper, error) {
	k := &Keeper{Config: config, callLock: make(chan struct{}, 1)}
	var err error
	k.record, err = store.Load[record](config.Store, recordName)
	k.state.Placed = k.record.isHeld()
	k.warn(k.record.Stayed)
	k.warn(k.record.Undrained)
	k.findNode()
	return k, err
}

// findNode reports whether the machine is a node, which a step can make it.
func (k *Keeper) findNode() bool {
	isNode := k.Wanted != nil || k.hasKubelet()
	k.editState(func(s *state) { s.IsNode = isNode })
	return isNode
}

// Hold returns how the node and its hold stand.
func (k *Keeper) Hold() lifecycle.Hold {
	k.mu.Lock()
	defer k.mu.Unlock()
	hold := k.state.Hold
	hold.Wanted = k.record.hasAnythingToLift()
	hold.Serving = k.record.isServing() || k.state.presumedServing
	worthTrying := hold.Obstacle != nil && !refuses(hold.Obstacle) && hold.Obstacle.Code != failure.NodeNotReady
	isOwed := hold.Lifting || !hold.Placed
	hasWorkLeft := k.state.evicting || k.state.uncordoning || k.state.timesImageHold
	hold.Unsettled = (worthTrying && isOwed) || hasWorkLeft
	if k.record.Cordon.isConfirmed() {
		hold.Placed = true
	}
	return hold
}

// Warnings says what has not gone as it should, although the steps can go on.
func (k *Keeper) Warnings() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.warnings)
}

func (k *Keeper) readState() state {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.state
}

func (k *Keeper) editState(edit func(*state)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	edit(&k.state)
}

func (k *Keeper) warn(warning string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if warning != "" && !slices.Contains(k.warnings, warning) {
		k.warnings = append(k.warnings, warning)
	}
}
