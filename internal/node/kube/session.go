package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/afterboot/afterboot/internal/failure"
)

// session is what one try knows: the Node's name, and who speaks for it.
type session struct {
	name    string
	hold    hold
	kubelet *kubelet
	// holder reads the Node and changes its spec. reporter writes the condition and Events.
	holder, reporter *client
	// noKubelet says why reporter is not the kubelet, if it is not.
	noKubelet error
	dryRun    bool
}

func (c Config) open() (*session, error) {
	s := &session{hold: c.hold(), kubelet: c.findKubelet()}
	s.reporter, s.noKubelet = c.kubeletClient(s.kubelet)
	var err error
	if s.name, err = c.nodeName(s.reporter, s.kubelet); err != nil {
		return nil, err
	}
	if c.Credential == "" && c.Settings.KubeconfigSecret == "" {
		s.holder = s.reporter
		return s, s.noKubelet
	}
	if s.holder, err = c.secondClient(); err != nil {
		return nil, err
	}
	s.reporter = cmp.Or(s.reporter, s.holder)
	if s.hold == (conditionOnly{}) {
		s.holder = s.reporter
	}
	return s, nil
}

func (s *session) close() {
	s.holder.close()
	s.reporter.close()
}

// rehearsal returns a session whose writes pass authorization and admission but are not stored.
func (s *session) rehearsal() *session {
	rehearsal := *s
	rehearsal.dryRun = true
	return &rehearsal
}

func (s *session) get(ctx context.Context) (*node, error) {
	var found node
	return &found, s.holder.do(ctx, s.call(http.MethodGet, nodes), nil, &found)
}

// register answers a missing Node. It creates the Node, cordoned, if that loses nothing that the
// kubelet would have registered. Otherwise it returns missing, or the refusal that waiting would end in.
func (s *session) register(ctx context.Context, missing error) (*node, error) {
	if hold, ok := s.hold.(cordon); ok && s.noKubelet == nil {
		if planned, known := s.kubelet.registration(); known {
			planned.Metadata.Name = s.name
			planned.Metadata.Annotations = map[string]string{cordonedBy: hold.vm}
			planned.Spec.Unschedulable = true
			var created node
			// If this is refused, the kubelet's own attempt decides.
			if err := s.reporter.do(ctx, s.call(http.MethodPost, nodes), planned, &created); err == nil || errors.Is(err, errConflict) {
				return &created, err
			}
		}
	}
	var err error
	if probe := s.rehearsal(); s.hold == (conditionOnly{}) {
		_, err = probe.patchCondition(ctx, &node{}, condition{Type: conditionType, Status: isFalse})
	} else {
		_, err = probe.patch(ctx, &node{}, &nodePatch{})
	}
	if failure.Has(err, failure.KubernetesDenied) {
		return nil, err
	}
	return nil, missing
}

// release lifts the hold first: the condition must never say that pods are let in before they are.
func (s *session) release(ctx context.Context, n *node) error {
	n, err := s.patch(ctx, n, s.hold.lift(n))
	if err != nil {
		return err
	}
	_, err = s.setCondition(ctx, n, isTrue, "Released", "Afterboot has finished its steps")
	return err
}

// patch changes the Node, unless it has changed since n was read, and returns it as it is then.
func (s *session) patch(ctx context.Context, n *node, patch *nodePatch) (*node, error) {
	if patch == nil {
		return n, nil
	}
	patch.Metadata.ResourceVersion = n.Metadata.ResourceVersion
	var patched node
	return &patched, s.holder.do(ctx, s.call(http.MethodPatch, nodes), patch, &patched)
}

func (s *session) setCondition(ctx context.Context, n *node, status, reason, message string) (*node, error) {
	old, now := n.readiness(), timestamp()
	if old.Status == status && old.Reason == reason && old.Message == message {
		return n, nil
	}
	next := condition{Type: conditionType, Status: status, Reason: reason, Message: message, LastHeartbeatTime: now}
	if old.Status != status {
		next.LastTransitionTime = now
	}
	return s.patchCondition(ctx, n, next)
}

func (s *session) dropCondition(ctx context.Context, n *node) error {
	if n.readiness() == (condition{}) {
		return nil
	}
	_, err := s.patchCondition(ctx, n, condition{Type: conditionType, Directive: "delete"})
	return err
}

func (s *session) patchCondition(ctx context.Context, n *node, c condition) (*node, error) {
	var patch nodePatch
	patch.Metadata.ResourceVersion = n.Metadata.ResourceVersion
	patch.Status.Conditions = []condition{c}
	var patched node
	err := s.reporter.do(ctx, s.call(http.MethodPatch, nodeStatus), &patch, &patched)
	if s.excused(err) {
		return n, nil
	}
	return &patched, err
}

func (s *session) addEvent(ctx context.Context, p Progress) error {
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
	if err := s.reporter.do(ctx, s.call(http.MethodPost, events), event, &struct{}{}); !s.excused(err) {
		return err
	}
	return nil
}

// excused reports whether a refusal to report is no fault: the credential
// is there to cordon or taint, and only stood in for a kubelet's that is missing.
func (s *session) excused(err error) bool {
	return failure.Has(err, failure.KubernetesDenied) && s.noKubelet != nil && s.hold != (conditionOnly{})
}

// The resources that Afterboot uses, as RBAC names them.
const (
	nodes      = "nodes"
	nodeStatus = "nodes/status"
	events     = "events"
)

func (s *session) call(method, resource string) call {
	c := call{method: method, resource: resource, node: s.name, query: url.Values{}}
	if method != http.MethodGet {
		c.query.Set("fieldManager", manager)
	}
	if s.dryRun {
		c.query.Set("dryRun", "All")
	}
	return c
}
