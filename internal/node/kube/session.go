package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
)

// session is one try. It knows the Node's name, who speaks for it, and the Node as the API server last gave it.
type session struct {
	Config
	ctx     context.Context
	name    string
	node    node
	now     time.Time // the API server's, when it gave the Node
	kubelet *kubelet
	// holder reads the Node and changes its spec. reporter writes the condition and Events.
	holder, reporter *client
	// noKubelet says why reporter is not the kubelet, if it is not.
	noKubelet error
	// dryRun makes writes pass authorization and admission without being stored.
	dryRun bool
}

func (c Config) open() (*session, error) {
	s := &session{Config: c, kubelet: c.findKubelet()}
	s.reporter, s.noKubelet = c.kubeletClient(s.kubelet)
	var err error
	if s.name, err = c.nodeName(s.reporter, s.kubelet); err != nil {
		return nil, err
	}
	if c.usesToken() {
		s.holder, err = c.tokenClient(s.kubelet)
		return s, err
	}
	if c.Credential == "" && c.Settings.KubeconfigSecret == "" {
		s.holder = s.reporter
		return s, s.noKubelet
	}
	if s.holder, err = c.secondClient(); err != nil {
		return nil, err
	}
	s.reporter = cmp.Or(s.reporter, s.holder)
	if s.isConditionOnly() {
		s.holder = s.reporter
	}
	return s, nil
}

// perform makes moves in order, until one fails.
func (s *session) perform(moves ...func(*session) error) error {
	for _, move := range moves {
		if err := move(s); err != nil {
			return err
		}
	}
	return nil
}

// ask makes a call that answers with the Node, and keeps that.
func (s *session) ask(c *client, call call) error {
	call.dryRun = s.dryRun
	answer, now, err := ask[node](s.ctx, c, call)
	if errors.Is(err, ErrNotFound) {
		return Absent{Unregistered: true, Err: unavailable("Check that the kubelet is running, or set kubernetes.nodeName if the Node has another name.",
			"Node %q is not registered yet", s.name)}
	} else if err != nil {
		return err
	}
	s.node = answer
	s.now = now
	return nil
}

func (s *session) read() error {
	return s.ask(s.holder, call{method: http.MethodGet, path: "nodes/" + s.name, permission: "get nodes"})
}

// readOrRegister creates a missing Node, cordoned, if that loses nothing that the kubelet would have registered.
// Otherwise it returns that the Node is missing, the refusal that waiting for it would end in, or a request to pause.
func (s *session) readOrRegister() error {
	missing := s.read()
	if !IsAbsent(missing) {
		return missing
	}
	if planned, known := s.kubelet.registration(); known && s.cordons() && s.noKubelet == nil {
		planned.Metadata.Name = s.name
		planned.Metadata.Annotations = annotation(&s.VM).Annotations
		planned.Spec.Unschedulable = new(true)
		// If this is refused, the kubelet's own attempt decides.
		err := s.ask(s.reporter, call{method: http.MethodPost, path: "nodes", permission: "create nodes", body: planned})
		if err == nil || errors.Is(err, ErrConflict) || retry.WaitAfter(err) > 0 {
			return err
		}
	}
	probe := func(s *session) error { return s.patch(&node{}) }
	if s.isConditionOnly() {
		probe = func(s *session) error { return s.patchCondition(condition{Type: afterbootReady, Status: isFalse}) }
	}
	if err := s.rehearse(probe); failure.Has(err, failure.KubernetesDenied) || retry.WaitAfter(err) > 0 {
		return err
	}
	return missing
}

func (s *session) rehearse(moves ...func(*session) error) error {
	rehearsal := *s
	rehearsal.dryRun = true
	return rehearsal.perform(moves...)
}

func (s *session) rehearseRelease() error {
	return s.rehearse((*session).lift, (*session).markReleased)
}

func (s *session) lift() error { return s.patch(s.lifting()) }

// patch changes the Node, unless it has changed since it was read.
func (s *session) patch(patch *node) error {
	if patch == nil {
		return nil
	}
	patch.Metadata.ResourceVersion = s.node.Metadata.ResourceVersion
	return s.ask(s.holder, call{method: http.MethodPatch, path: "nodes/" + s.name, permission: "patch nodes", body: patch})
}

func (p Progress) addEvent(s *session) error {
	now := timestamp()
	event := map[string]any{
		"metadata": map[string]string{"generateName": manager + "."},
		// `kubectl describe` accepts the name for a UID, and so the Node need not be read, or exist yet.
		"involvedObject": map[string]string{"kind": "Node", "name": s.name, "uid": s.name},
		"type":           "Normal",
		"reason":         p.Reason,
		"message":        p.Message,
		"source":         map[string]string{"component": manager, "host": s.name},
		"firstTimestamp": now,
		"lastTimestamp":  now,
		"count":          1,
	}
	if p.Failed {
		event["type"] = "Warning"
	}
	_, _, err := ask[struct{}](s.ctx, s.reporter, call{method: http.MethodPost, path: "namespaces/default/events", permission: "create events", body: event})
	if errors.Is(err, ErrNotFound) {
		return unavailable("Check the API server's health.", "the cluster has no namespace \"default\" yet")
	}
	return s.excuse(err)
}

// excuse takes how a call by the reporter has ended. A refusal is no fault if the credential
// is there to cordon or taint, and only stood in for a kubelet's that is missing.
func (s *session) excuse(err error) error {
	if failure.Has(err, failure.KubernetesDenied) && s.noKubelet != nil && !s.isConditionOnly() {
		return nil
	}
	return err
}
