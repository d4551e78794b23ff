package runner

import (
	"context"
	"strings"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/hold"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/settings"
)

// Cluster connects to this machine's Node. Kubernetes is the real one.
type Cluster func(kube.Config) hold.Node

// Kubernetes is the Cluster that talks to an API server.
func Kubernetes(config kube.Config) hold.Node { return kube.New(config) }

// keeper returns what looks after the node's hold for a request.
func (j job) keeper(store *checkpoint.Store, cluster Cluster, request int) (*hold.Keeper, error) {
	vm, err := j.machine.VMID()
	if err != nil {
		return nil, err
	}
	return hold.Open(hold.Config{
		Store: store, Kubelet: j.machine, Wanted: j.settings.Kubernetes, Request: request,
		Connect: func(k settings.Kubernetes) hold.Node {
			return keyedNode{cluster, kube.Config{Settings: k, VM: vm, Path: j.machine.Path, Kubelet: j.machine, Getenv: j.env.Get}, j.vault}
		},
	})
}

// defersReboots reports whether reboots are left to someone who can drain the node first.
func defersReboots(s *settings.Settings, keeper *hold.Keeper) bool {
	return s.Reboots == settings.RebootsDefer || s.Reboots == "" && keeper.Serving()
}

// release puts the node into service, which comes before success is reported.
func (p *pass) release(life lifetimes) error {
	if !p.keeper.Holding() || p.ledger.read().Failure != nil { // a pass for a new boot mends no failure
		return nil
	}
	p.board.releasing()
	// Newer settings may have more to do first, and a node that is going down is not ready.
	if err := p.boundary(life); err != nil {
		return err
	} else if p.machine.ShuttingDown() {
		return errYield
	}
	if err := p.keeper.Release(life.waits); err != nil {
		return err
	}
	p.log.WithField(EventField, "Release").Info("the node is released")
	return nil
}

// announce tells the cluster of the request's end.
func (p *pass) announce(final report.Report) {
	headline, _, _ := strings.Cut(final.Headline(), "\n")
	if final.State == report.Failed {
		p.keeper.Tell(final.Failure.Code.String(), headline, true)
	} else if !p.world.Answered {
		p.keeper.Tell("Succeeded", headline, false)
	}
}

// linger stays after a failure for as long as the hold is unsettled, or until the runner is called away.
// Otherwise a node that registers late would take pods although its steps failed, and one
// whose steps succeeded would stay held although the API server came back.
func (p *pass) linger(ctx context.Context) error {
	ctx, release := untilCalled(ctx, tick, p.inbox.calls)
	defer release()
	if p.keeper.Lifting() {
		_ = p.keeper.Release(ctx) // the run is stalled, so the next pass takes it up and reports how this went
		return nil
	}
	if poll(ctx, tick, 0, func() (bool, error) { return !p.keeper.Unsettled(), nil }) != nil {
		return nil
	}
	if err := p.ledger.change(func(run *checkpoint.Run) { run.Lingers = false }); err != nil {
		return err
	}
	return locked(p.machine, func() error {
		q, err := p.board.queueInForce()
		if err != nil {
			return err
		}
		return p.board.amend(&q, func(r *report.Report) { r.Node = nodeReport(p.keeper) })
	})
}

// nodeReport says how the hold stands, or is nil if there is none.
func nodeReport(keeper *hold.Keeper) *report.Node {
	state := keeper.State()
	if !state.Held && state.Obstacle == nil {
		return nil
	}
	return &report.Node{Held: state.Held, Obstacle: state.Obstacle}
}

// rememberNode returns a function that starts a new checkpoint with what the present one knows of
// the node. Forgetting that would orphan a hold, or have a serving node held and rebooted as a new one.
func rememberNode(m Machine) func() error {
	var carry func(*checkpoint.Store) error
	if d, err := openDesk(m); err == nil {
		if keeper, err := hold.Open(hold.Config{Store: d.store}); err == nil {
			carry = keeper.Carry()
		}
	}
	return func() error {
		vm, err := m.VMID()
		if carry == nil || err != nil {
			return err
		}
		store, err := checkpoint.Create(checkpointDir(m), vm)
		if err != nil {
			return err
		}
		return carry(store)
	}
}

// liftHolds is the cluster's part of a removal.
func liftHolds(m Machine, cluster Cluster) error {
	d, err := openDesk(m)
	if err != nil {
		if m.KubeletHeld() { // the one hold that needs no record
			_, err = m.ReleaseKubelet()
			return err
		}
		return nil
	}
	s, env := &settings.Settings{}, host.Env(nil)
	if q, _ := d.queue(); q.Current != nil {
		env = q.Current.Env
		if opened, err := q.Current.Open(); err == nil { // only a taint needs them, for its credential
			s = opened.Settings
		}
	}
	keeper, err := newJob(m, s, env, true).keeper(d.store, cluster, 0)
	if err != nil {
		return err
	}
	return keeper.Remove()
}
