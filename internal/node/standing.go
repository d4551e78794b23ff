package node

import (
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/node/kube"
)

// This file has the rules that tell a new node from one that is serving.

const (
	// joiningTime is how long after it has joined a node still counts as new.
	joiningTime = 15 * time.Minute
	// provisioningTime is how long an idle node that is not held stays new, once it has been judged so.
	provisioningTime = 90 * time.Minute
)

// history is what the machine itself knows of a node that has not been found serving.
type history struct {
	// confirmed says that the API server has taken a hold which has not been lifted.
	confirmed   bool
	kubeletHeld bool
	// released says that another list has put the node into service, or found it so.
	released bool
	// hasSucceeded says that some settings have, which need not have known of the node.
	hasSucceeded bool
	// newSince is when the node was judged new, and provisioned when the VM was. Either may be zero.
	newSince, provisioned time.Time
	now                   time.Time
}

// staysNew reports whether the node is within the provisioning that began when it was judged new.
func (h history) staysNew() bool {
	passed := h.now.Sub(h.newSince)
	return passed >= 0 && passed < provisioningTime
}

// isOld reports whether something of this age was there well before the node's provisioning.
// So an idle node does not become a serving one by being provisioned, and a judgement made without seeing the Node is put right.
func (h history) isOld(age time.Duration) bool {
	if h.staysNew() {
		age -= h.now.Sub(h.newSince)
	}
	return age > joiningTime
}

// wasHeldAsNew reports whether the hold followed a judgement. Version 0.1.0 held any node, serving or not.
func (h history) wasHeldAsNew() bool { return h.confirmed && !h.newSince.IsZero() }

// isNewForSure reports whether the node is new whatever pods it has.
func (h history) isNewForSure(node kube.Sight) bool {
	holdIsInForce := h.wasHeldAsNew() && h.looksHeld(node)
	return holdIsInForce || node.Age <= joiningTime
}

func (h history) looksHeld(node kube.Sight) bool {
	return node.Marked || (h.kubeletHeld && !node.Ready)
}

// isServing judges a node whose Node has been seen.
func (h history) isServing(node kube.Sight, pods []kube.Pod) bool {
	staying := slices.DeleteFunc(slices.Clone(pods), func(p kube.Pod) bool { return p.Leaving })
	switch {
	case h.released && !node.Tainted:
		return true
	case h.isNewForSure(node):
		return false
	case h.looksHeld(node):
		return slices.ContainsFunc(staying, func(p kube.Pod) bool { return h.isOld(p.Age) })
	case len(staying) > 0:
		return true
	}
	return !h.confirmed && h.isOld(node.Age)
}

// isLikelyServing stands in for isServing while the API server cannot be asked.
func (h history) isLikelyServing() bool {
	switch {
	case h.released:
		return true
	case h.wasHeldAsNew(), h.kubeletHeld, h.staysNew():
		return false
	case !h.newSince.IsZero(), h.hasSucceeded: // its provisioning is over
		return true
	}
	return !h.provisioned.IsZero() && h.now.Sub(h.provisioned) > host.NewVMTime
}
