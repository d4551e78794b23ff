package kube

import (
	"net/http"

	"github.com/afterboot/afterboot/settings"
)

// The types of condition.
const (
	kubeletReady = "Ready"
	// afterbootReady is the gate, which is False while the Node is held.
	afterbootReady = "AfterbootReady"
	// afterbootHealthy tells the latest outcome, and keeps no pod off.
	afterbootHealthy = "AfterbootHealthy"
)

func (s *session) markHeld() error {
	if s.node.readiness().Status == isFalse {
		return nil
	}
	return s.setCondition(afterbootReady, isFalse, "Held", "Afterboot has not finished its steps")
}

func (s *session) markReleased() error {
	return s.setCondition(afterbootReady, isTrue, "Released", "Afterboot has finished its steps")
}

func (s *session) markServing() error {
	if s.node.readiness().Status == isTrue {
		return nil
	}
	return s.setCondition(afterbootReady, isTrue, "Serving", "Afterboot found this node in service")
}

func (shared Shared) markReleased(s *session) error {
	if shared.NotReady {
		return nil
	}
	return s.markReleased()
}

func (shared Shared) markRemoved(s *session) error {
	if !shared.Health {
		if err := s.deleteCondition(afterbootHealthy); err != nil {
			return err
		}
	}
	switch {
	case shared.NotReady:
		return nil
	case shared.Ready:
		return s.markReleased()
	case s.Settings.Hold == settings.HoldCondition:
		return s.setCondition(afterbootReady, isTrue, "Removed", "Afterboot was removed from this node")
	}
	return s.deleteCondition(afterbootReady)
}

func (p Progress) showInCondition(s *session) error {
	if s.node.readiness().Status == isTrue {
		return nil // only Hold takes readiness back, so that news which is overtaken by Release cannot
	}
	return s.setCondition(afterbootReady, isFalse, p.Reason, p.Message)
}

func (h Health) show(s *session) error {
	status := isFalse
	if h.Healthy {
		status = isTrue
	}
	return s.setCondition(afterbootHealthy, status, h.Reason, shorten(h.Message))
}

func (s *session) setCondition(kind, status, reason, message string) error {
	old := s.node.condition(kind)
	if old.Status == status && old.Reason == reason && old.Message == message {
		return nil
	}
	next := condition{Type: kind, Status: status, Reason: reason, Message: message, LastHeartbeatTime: timestamp()}
	if old.Status != status {
		next.LastTransitionTime = next.LastHeartbeatTime
	}
	return s.patchCondition(next)
}

func (s *session) deleteCondition(kind string) error {
	if s.node.condition(kind) == (condition{}) {
		return nil
	}
	return s.patchCondition(condition{Type: kind, Directive: "delete"})
}

func (s *session) patchCondition(c condition) error {
	asRead := metadata{ResourceVersion: s.node.Metadata.ResourceVersion}
	return s.excuse(s.ask(s.reporter, call{
		method: http.MethodPatch, permission: "patch nodes/status", path: "nodes/" + s.name + "/status",
		body: node{Metadata: asRead, Status: nodeStatus{Conditions: []condition{c}}},
	}))
}
