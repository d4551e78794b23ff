package kube

import (
	"fmt"
	"slices"

	"github.com/afterboot/afterboot/settings"
)

const (
	// manager is the name under which the API server records Afterboot's writes.
	manager = "afterboot"
	// cordonedBy is the annotation that holds the id of the VM that placed a cordon.
	cordonedBy = "afterboot.github.io/cordoned-by"
)

// A hold decides what to change on a Node, besides the condition. A nil patch means nothing.
type hold interface {
	place(*node) (patch *nodePatch, warning string)
	lift(*node) *nodePatch
}

func (c Config) hold() hold {
	switch c.Settings.Hold {
	case settings.HoldCondition, settings.HoldKubelet:
		return conditionOnly{}
	case settings.HoldTaint:
		return startupTaint{key: c.Settings.Taint}
	default:
		return cordon{vm: c.VM}
	}
}

type conditionOnly struct{}

func (conditionOnly) place(*node) (*nodePatch, string) { return nil, "" }
func (conditionOnly) lift(*node) *nodePatch            { return nil }

type cordon struct{ vm string }

func (c cordon) place(n *node) (*nodePatch, string) {
	switch {
	case !n.Spec.Unschedulable:
		patch := annotate(&c.vm)
		patch.Spec.Unschedulable = new(true)
		return patch, ""
	case c.owns(n):
		return nil, ""
	default:
		return c.lift(n), fmt.Sprintf("Node %q was found cordoned by someone else, and Afterboot never lifts their cordon", n.Metadata.Name)
	}
}

func (c cordon) lift(n *node) *nodePatch {
	if !c.recorded(n) {
		return nil
	}
	patch := annotate(nil)
	if c.owns(n) {
		patch.Spec.Unschedulable = new(false)
	}
	return patch
}

func (c cordon) recorded(n *node) bool {
	vm, ok := n.Metadata.Annotations[cordonedBy]
	return ok && vm == c.vm
}

// owns reports whether the cordon is this VM's alone. The annotation outlasts someone's uncordon,
// so it takes the API server's record to tell that they have cordoned again.
func (c cordon) owns(n *node) bool {
	return c.recorded(n) && !slices.ContainsFunc(n.Metadata.ManagedFields, func(m managedFields) bool {
		return m.Manager != manager && m.Fields.Spec.Unschedulable != nil
	})
}

func annotate(vm *string) *nodePatch {
	var patch nodePatch
	patch.Metadata.Annotations = map[string]*string{cordonedBy: vm}
	return &patch
}

type startupTaint struct{ key string }

func (s startupTaint) place(n *node) (*nodePatch, string) {
	if slices.ContainsFunc(n.Spec.Taints, func(t taint) bool {
		return t.Key == s.key && (t.Effect == noSchedule || t.Effect == noExecute)
	}) {
		return nil, ""
	}
	var patch nodePatch
	patch.Spec.Taints = append(slices.Clone(n.Spec.Taints), taint{Key: s.key, Effect: noSchedule})
	if n.readiness().Status == isTrue {
		return &patch, "" // an earlier release took it away
	}
	return &patch, fmt.Sprintf("Node %q lacked the taint %s:%s, so pods may have landed before it was added; have the kubelet register with it",
		n.Metadata.Name, s.key, noSchedule)
}

func (s startupTaint) lift(n *node) *nodePatch {
	others := slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(t taint) bool { return t.Key == s.key })
	if len(others) == len(n.Spec.Taints) {
		return nil
	}
	var patch nodePatch
	patch.Spec.Taints = others
	return &patch
}
