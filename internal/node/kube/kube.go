// Package kube holds and releases this machine's Kubernetes Node, and shows progress on it.
//
// Each method of Node is one bounded try that may be repeated; waiting is the caller's job.
// Errors are *failure.Error: KubernetesUnavailable is worth waiting for, KubernetesDenied and
// HoldFailed are not.
package kube

import (
	"context"
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

const (
	tryTimeout = 15 * time.Second
	// maxConflicts is generous, since the kubelet and several controllers all write to a new Node.
	maxConflicts = 10
)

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
	// Getenv gives the proxy variables.
	Getenv func(string) string
}

// Node is this machine's Node. It is safe for concurrent use.
type Node struct {
	config Config
}

// New does no I/O. Every try reads the machine afresh, so it sees a kubeconfig that appears or changes later.
func New(config Config) *Node {
	return &Node{config: config}
}

// Hold keeps pods off the Node, and checks that Release would be allowed.
// The warning, a lower-case clause, says where the hold is not what the settings expect.
func (n *Node) Hold(ctx context.Context) (warning string, err error) {
	err = n.try(ctx, func(ctx context.Context, s *session) error {
		node, err := s.get(ctx)
		if isAbsent(err) {
			node, err = s.register(ctx, err)
		}
		if err != nil {
			return err
		}
		change, caveat := s.hold.place(node)
		if node, err = s.patch(ctx, node, change); err != nil {
			return err
		}
		if caveat != "" {
			warning = caveat
		}
		if node.readiness().Status != isFalse {
			if node, err = s.setCondition(ctx, node, isFalse, "Held", "Afterboot has not finished its steps"); err != nil {
				return err
			}
		}
		return s.rehearsal().release(ctx, node)
	})
	return warning, public(err)
}

// Release lets pods onto the Node, unless someone else holds it too.
func (n *Node) Release(ctx context.Context) error {
	return public(n.try(ctx, func(ctx context.Context, s *session) error {
		node, err := s.get(ctx)
		if err != nil {
			return err
		}
		return s.release(ctx, node)
	}))
}

// Remove lifts the hold and leaves nothing of Afterboot's on the Node, but for a condition that is
// itself the hold: a controller would take its absence for "not ready".
func (n *Node) Remove(ctx context.Context) error {
	err := n.try(ctx, func(ctx context.Context, s *session) error {
		node, err := s.get(ctx)
		if err != nil {
			return err
		}
		if node, err = s.patch(ctx, node, s.hold.lift(node)); err != nil {
			return err
		}
		if n.config.Settings.Hold != settings.HoldCondition {
			return s.dropCondition(ctx, node)
		}
		_, err = s.setCondition(ctx, node, isTrue, "Removed", "Afterboot was removed from this node")
		return err
	})
	if isAbsent(err) {
		return nil
	}
	return public(err)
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
	return public(n.try(ctx, func(ctx context.Context, s *session) error {
		if p.Held {
			node, err := s.get(ctx)
			if err != nil {
				return err
			}
			// Only Hold takes readiness back, so that news which is overtaken by Release cannot.
			if node.readiness().Status != isTrue {
				if _, err := s.setCondition(ctx, node, isFalse, p.Reason, p.Message); err != nil {
					return err
				}
			}
		}
		return s.addEvent(ctx, p)
	}))
}

// try runs work, and starts it over whenever someone else wrote to the Node since work read it.
func (n *Node) try(ctx context.Context, work func(context.Context, *session) error) error {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	s, err := n.config.open()
	if err != nil {
		return err
	}
	defer s.close()
	for range maxConflicts {
		if err := work(ctx, s); !errors.Is(err, errConflict) {
			return err
		}
	}
	return failure.New(failure.KubernetesUnavailable, "Find out what keeps writing to the Node.",
		"Node %q changed %d times while it was being updated", s.name, maxConflicts)
}

// absent marks the failures which mean that there is no Node, or no way to it.
type absent struct{ error }

func (a absent) Unwrap() error { return a.error }

func isAbsent(err error) bool {
	_, ok := errors.AsType[absent](err)
	return ok
}

func public(err error) error {
	if err == nil {
		return nil
	}
	return failure.From(err)
}
