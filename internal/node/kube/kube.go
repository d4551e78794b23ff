// Package kube holds, drains and releases this machine's Kubernetes Node, and shows progress on it.
//
// Each method of Node is one try, which lasts as long as its context and may be repeated. Waiting is the caller's job.
// An error holds a *retry.Obstacle with the code KubernetesUnavailable, or is final: KubernetesDenied or HoldFailed.
package kube

import (
	"cmp"
	"context"
	"errors"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// maxConflicts is generous, since the kubelet and several controllers all write to a new Node.
const maxConflicts = 10

// Config says which Node to hold, how, and as whom.
type Config struct {
	Settings settings.Kubernetes
	// Credential is the text of the secret that kubeconfigSecret names, if it names one.
	Credential string
	// VM is this VM's id, under which its cordon is recorded.
	VM string
	// Path says where a host path is.
	Path    func(string) string
	Kubelet host.KubeletSetup
	// Getenv gives the variables that name a proxy or authorities.
	Getenv func(string) string
	// Authorities gives the system's, for a kubeconfig that names none.
	Authorities web.SystemFiles
}

// Node is this machine's Node. It is safe for concurrent use.
type Node struct{ config Config }

// New does no I/O. Every try reads the machine afresh, so it sees a kubeconfig that appears or changes later.
func New(config Config) *Node { return &Node{config: config} }

// Hold keeps pods off the Node, and checks that Release would be allowed.
// The warning, a lower-case clause, says where the hold is not what the settings expect.
func (n *Node) Hold(ctx context.Context) (warning string, err error) {
	err = n.try(ctx, (*session).readOrRegister, placeAndWarn(&warning), (*session).markHeld, (*session).rehearseRelease)
	return warning, err
}

// Cordon is Hold for a drain. It leaves the conditions alone, and creates no Node.
func (n *Node) Cordon(ctx context.Context) (warning string, err error) {
	err = n.try(ctx, (*session).read, placeAndWarn(&warning))
	return warning, err
}

func placeAndWarn(warning *string) func(*session) error {
	return func(s *session) error {
		patch, caveat := s.placing()
		err := s.patch(patch)
		if err == nil {
			*warning = cmp.Or(caveat, *warning)
		}
		return err
	}
}

// Uncordon undoes Cordon.
func (n *Node) Uncordon(ctx context.Context) error {
	if err := n.try(ctx, (*session).read, (*session).lift); !IsAbsent(err) {
		return err
	}
	return nil
}

// ShowServing makes AfterbootReady True on a Node that was in service before Afterboot came.
func (n *Node) ShowServing(ctx context.Context) error {
	return n.try(ctx, (*session).read, (*session).markServing)
}

// Health is the latest outcome.
type Health struct {
	// Reason is one word in UpperCamelCase.
	Reason, Message string
	Healthy         bool
}

// ShowHealth sets AfterbootHealthy, unless it says this already.
func (n *Node) ShowHealth(ctx context.Context, h Health) error {
	return n.try(ctx, (*session).read, h.show)
}

// WithdrawHealth takes AfterbootHealthy off the Node, if there is one.
func (n *Node) WithdrawHealth(ctx context.Context) error {
	withdraw := func(s *session) error { return s.deleteCondition(afterbootHealthy) }
	if err := n.try(ctx, (*session).read, withdraw); !IsAbsent(err) {
		return err
	}
	return nil
}

// Shared is what other lists on this machine need of the Node, when one lets go of it.
type Shared struct {
	// Hold says that this same hold must stay.
	Hold bool
	// NotReady says that AfterbootReady must not turn True yet, and Ready that it must not be taken away.
	NotReady, Ready bool
	// Health says that AfterbootHealthy must stay.
	Health bool
}

// Release lets pods onto the Node, unless someone else holds it too.
// It lifts the hold first: the condition must never say that pods are let in before they are.
func (n *Node) Release(ctx context.Context, shared Shared) error {
	return n.try(ctx, (*session).read, shared.lift, shared.markReleased)
}

// Remove lifts the hold and leaves nothing of Afterboot's on the Node, but for what is shared, and for
// a condition that is itself the hold: a controller would take its absence for "not ready".
func (n *Node) Remove(ctx context.Context, shared Shared) error {
	if err := n.try(ctx, (*session).read, shared.lift, shared.markRemoved); !IsAbsent(err) {
		return err
	}
	return nil
}

func (shared Shared) lift(s *session) error {
	if shared.Hold {
		return nil
	}
	return s.lift()
}

// Progress is something to show on the Node.
type Progress struct {
	// Reason is one word in UpperCamelCase.
	Reason, Message string
	Failed, Held    bool
}

// Tell adds an Event and, if the Node is held, puts the same words into its condition.
func (n *Node) Tell(ctx context.Context, p Progress) error {
	p.Message = shorten(p.Message)
	if p.Held {
		return n.try(ctx, (*session).read, p.showInCondition, p.addEvent)
	}
	return n.try(ctx, p.addEvent)
}

// try makes the moves, and starts over whenever someone else wrote to the Node since they read it.
func (n *Node) try(ctx context.Context, moves ...func(*session) error) error {
	s, err := n.config.open()
	if err != nil {
		return err
	}
	s.ctx = ctx
	defer s.holder.transport.CloseIdleConnections()
	defer s.reporter.transport.CloseIdleConnections()
	for range maxConflicts {
		if err := s.perform(moves...); !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return unavailable("Find out what keeps writing to the Node.",
		"Node %q changed %d times while it was being updated", s.name, maxConflicts)
}

func unavailable(advice, format string, args ...any) *retry.Obstacle {
	return &retry.Obstacle{Failure: failure.New(failure.KubernetesUnavailable, advice, format, args...)}
}

// Absent marks the failures which mean that there is no Node, or no way to it.
type Absent struct {
	Err error
	// Unregistered says that the API server was asked. Otherwise the kubelet has no credential.
	Unregistered bool
}

func (a Absent) Error() string { return a.Err.Error() }
func (a Absent) Unwrap() error { return a.Err }

// IsAbsent reports whether err is an Absent.
func IsAbsent(err error) bool { return errors.As(err, &Absent{}) }

// IsUnregistered reports whether err says that the API server knows no such Node.
func IsUnregistered(err error) bool {
	absent, _ := errors.AsType[Absent](err)
	return absent.Unregistered
}
