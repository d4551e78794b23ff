package node

import (
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

// This file has the hold on the kubelet's service.

func (k *Keeper) holdKubelet() error {
	running, err := k.Machine.HoldKubelet()
	if errors.Is(err, host.ErrNoServiceManager) || errors.Is(err, errors.ErrUnsupported) {
		return failure.New(failure.HoldFailed, "Use another hold.", "the kubelet cannot be held: %v", err)
	} else if err != nil {
		return failure.New(failure.HoldFailed, "Check that the folder of the kubelet's service is writable.", "the kubelet cannot be held: %v", err)
	}
	k.editState(func(s *state) { s.Placed = !running })
	if running {
		k.warn("the kubelet was running before it could be held, so pods may land; if anything stops or restarts it, it stays down until the last step is done")
	}
	return nil
}

// releaseUnwantedKubelet lifts a hold that no list asks for. An image may hold the kubelet until its first settings are known.
func (k *Keeper) releaseUnwantedKubelet() error {
	if !k.Machine.KubeletHeld() {
		k.editState(func(s *state) { s.timesImageHold = false })
		return nil
	}
	return k.withNeighbours(func(others neighbours) error {
		if k.readRecord().holdsKubelet() || others.some(neighbour.keepsKubeletDown) {
			return nil
		}
		return k.releaseKubelet()
	})
}

// letKubeletGo ends this list's hold on the kubelet, and starts it unless another list has one. The caller must hold the node lock.
func (k *Keeper) letKubeletGo(others neighbours) error {
	if !others.some(neighbour.keepsKubeletDown) { // even without the drop-in: a crash may have come before the kubelet was started
		if err := k.releaseKubelet(); err != nil {
			return err
		}
	}
	return k.editRecord(func(r *record) {
		for i, p := range r.Holds {
			r.Holds[i].KubeletLetGo = p.Hold == settings.HoldKubelet
		}
	})
}

func (k *Keeper) releaseKubelet() error {
	installed, err := k.Machine.ReleaseKubelet()
	if err != nil {
		return failure.New(failure.HoldFailed, "See `"+k.Machine.Words().ShowKubelet+"`.", "the kubelet cannot be started: %v", err)
	}
	if !installed {
		k.warn("there is no kubelet.service to start")
		return nil
	}
	k.editState(func(s *state) { s.kubeletBegan = time.Now() })
	return nil
}
