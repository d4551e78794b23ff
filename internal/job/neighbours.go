package job

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/node"
	"github.com/afterboot/afterboot/internal/origin"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/turn"
	"github.com/afterboot/afterboot/settings"
)

// reopenAfter is how long a neighbour's public section stands in for settings that could not be opened.
const reopenAfter = time.Minute

// Neighbours tells what the machine's other lists ask of a job's reboots. Each answer is as of the moment.
// It is safe for concurrent use. The caller must close it.
type Neighbours struct {
	job     *Job
	cluster node.Cluster
	stores  TurnStores

	busy chan struct{} // is full while the rest is in use
	// known is oldest first. Outdated ones stay, since a try at their store may be under way.
	known []*neighbour
	// recorded has the jobs for stores that no settings name any more.
	recorded []*Job
}

// neighbour is another list's settings in force. They get a job of their own, with their identity, proxy and authorities.
type neighbour struct {
	*Job
	record *lifecycle.Record
	// reopenAt is set if only the public section is known.
	reopenAt time.Time
	state    *store.Store
	// pool is nil without rollout.
	pool      *turn.Pool
	isServing bool
}

// Neighbours does no I/O.
func (j *Job) Neighbours(cluster node.Cluster, stores TurnStores) *Neighbours {
	return &Neighbours{job: j, cluster: cluster, stores: stores, busy: make(chan struct{}, 1)}
}

// Close must follow every other call.
func (n *Neighbours) Close() {
	for _, other := range n.known {
		if other.pool != nil {
			other.pool.Store.Close()
		}
		other.Close()
	}
	for _, j := range n.recorded {
		j.Close()
	}
}

func (n *Neighbours) lock() (unlock func()) {
	n.busy <- struct{}{}
	return func() { <-n.busy }
}

// Deferring returns a list that says "reboots": "defer", or "". What a list only defers by default is its own affair.
func (n *Neighbours) Deferring(ctx context.Context) listname.Name {
	defer n.lock()()
	for _, other := range n.inForce(ctx) {
		if other.Settings.Reboots == settings.RebootsDefer {
			return other.Place.Name
		}
	}
	return ""
}

// Pools returns the store of each list that has rollout.
func (n *Neighbours) Pools(ctx context.Context) []turn.Pool {
	return n.pools(ctx, func(*neighbour) bool { return true })
}

// Served returns the store of each list that has rollout, and for which the machine is serving.
func (n *Neighbours) Served(ctx context.Context) []turn.Pool {
	return n.pools(ctx, func(other *neighbour) bool {
		if !other.isServing {
			q, _ := other.state.Queue() // it has just been read
			hold, _ := other.PeekAtNode(ctx, other.state, n.cluster)
			other.isServing = other.TakesTurns(hold, q.HasSucceeded, other.record.Received)
			other.isServing = other.isServing && (hold.IsNode || !n.job.isProvisioning())
		}
		return other.isServing
	})
}

// isProvisioning reports whether these are a list's first settings on a new VM. Another list's success has not put that into service.
func (j *Job) isProvisioning() bool {
	provisioned, known := j.Machine.ProvisionedAt()
	if !known || time.Since(provisioned) > host.NewVMTime {
		return false
	}
	s, err := store.Open(j.Place, j.vm)
	if err != nil {
		return errors.Is(err, store.ErrNone)
	}
	q, _ := s.Queue() // damage ends the pass
	return !q.HasSucceeded
}

func (n *Neighbours) pools(ctx context.Context, counts func(*neighbour) bool) (pools []turn.Pool) {
	defer n.lock()()
	for _, other := range n.inForce(ctx) {
		if other.pool != nil && counts(other) {
			pools = append(pools, *other.pool)
		}
	}
	return pools
}

// inForce costs a machine with one list the listing of a folder.
func (n *Neighbours) inForce(ctx context.Context) (all []*neighbour) {
	for _, state := range n.job.Place.OpenOthers(n.job.vm) {
		q, _ := state.Queue() // damage is that list's own to report
		record := cmp.Or(q.Current, q.Waiting)
		if record == nil {
			continue
		}
		other := n.recall(state.Name, record)
		if other == nil {
			other = n.open(ctx, state, record)
			n.known = append(n.known, other)
		}
		other.state = state
		all = append(all, n.reopened(ctx, other))
	}
	return all
}

func (n *Neighbours) recall(list listname.Name, record *lifecycle.Record) *neighbour {
	for _, other := range slices.Backward(n.known) {
		if other.Place.Name == list && other.record.ID == record.ID && other.record.Received.Equal(record.Received) {
			return other
		}
	}
	return nil
}

// open goes by the public section if the settings as a whole cannot be opened.
func (n *Neighbours) open(ctx context.Context, state *store.Store, record *lifecycle.Record) *neighbour {
	origins := n.originsOf(state)
	if opened, err := origins.Open(ctx, record, state.Key()); err == nil {
		return n.newNeighbour(state, record, opened.Settings)
	}
	other := n.newNeighbour(state, record, origins.Public(record.Request))
	other.reopenAt = time.Now().Add(reopenAfter)
	if other.pool != nil {
		other.pool.IsGuess = true
	}
	return other
}

// reopened tries again for the whole of a neighbour's settings, whose key may have come meanwhile.
func (n *Neighbours) reopened(ctx context.Context, other *neighbour) *neighbour {
	if other.reopenAt.IsZero() || time.Now().Before(other.reopenAt) {
		return other
	}
	other.reopenAt = time.Now().Add(reopenAfter)
	opened, err := n.originsOf(other.state).Open(ctx, other.record, other.state.Key())
	if err != nil {
		return other
	}
	whole := n.newNeighbour(other.state, other.record, opened.Settings)
	n.known = append(n.known, whole)
	return whole
}

func (n *Neighbours) originsOf(state *store.Store) origin.Origins {
	return origin.Origins{Machine: n.job.Machine, Place: state.Place}
}

func (n *Neighbours) newNeighbour(state *store.Store, record *lifecycle.Record, s *settings.Settings) *neighbour {
	j := New(Config{Machine: n.job.Machine, Place: state.Place, Settings: s, Env: record.Env})
	other := &neighbour{Job: j, record: record, state: state}
	if address := turn.AddressLentBy(state.Name, j.Settings); address != nil {
		other.pool = &turn.Pool{Address: *address, Limit: s.Rollout.MaxUnavailable, Store: n.stores(j, *address)}
		n.job.vault.Add(j.credentials(nil)...) // this list's status may quote an error of that store
	}
	return other
}

// connect goes to a store by what is recorded with a turn.
func (n *Neighbours) connect(a turn.Address) turn.Store {
	if a.Lender == nil {
		return n.stores(n.job, a)
	}
	way := &settings.Settings{Proxy: cmp.Or(a.Lender.Proxy, n.job.Settings.Proxy), CACertificates: a.Lender.CACertificates}
	j := New(Config{Machine: n.job.Machine, Place: n.job.Place, Settings: way, Env: n.job.Env})
	defer n.lock()()
	n.recorded = append(n.recorded, j)
	return n.stores(j, a)
}
