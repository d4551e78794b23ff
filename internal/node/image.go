package node

import (
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/settings"
)

// This file has how a named list treats the hold that an image puts on the kubelet for the default list's first settings.

// imagePatience is how long those settings are waited for. The VM may never get the extension.
const imagePatience = host.NewVMTime

// imageHoldSince returns when a list first found the kubelet held by none of them, or zero if it is not so held.
func (c Config) imageHoldSince(own *record, others neighbours) time.Time {
	if len(others) == 0 || !c.Machine.KubeletHeld() {
		return time.Time{}
	}
	if !own.ImageHoldSince.IsZero() {
		return own.ImageHoldSince
	}
	for _, n := range others {
		if !n.ImageHoldSince.IsZero() {
			return n.ImageHoldSince
		}
	}
	if own.holdsKubelet() || others.some(neighbour.holdsKubelet) {
		return time.Time{}
	}
	return time.Now().UTC()
}

// awaitsFirstSettings reports whether this is the default list, and has yet to decide on the image's hold.
func (n neighbour) awaitsFirstSettings(waited time.Duration) bool {
	switch {
	case n.store.Name != listname.Default:
		return false
	case n.queue.Current != nil: // whose first pass may be about to begin
		wantsKubelet := n.key() != nil && n.key().Hold == settings.HoldKubelet
		return wantsKubelet && !n.queue.HasSucceeded && !n.isServing() && !n.hasLetKubeletGo()
	case n.hasSettings(): // which cannot be used, so they hold as a failed list does
		return true
	}
	return waited < imagePatience
}

func (n neighbour) hasSettings() bool { return len(n.queue.Records()) > 0 }

// noteImageHold keeps the image's hold apart from one that this list may add. Without settings to end it, the Keeper stays until it can.
func (k *Keeper) noteImageHold(others neighbours) {
	var since time.Time
	if others.some(func(n neighbour) bool { return n.hasImageHold }) {
		since = k.imageHoldSince(k.readRecord(), others)
	} else if k.Machine.KubeletHeld() { // a wait that is over must not begin again
		since = k.readRecord().ImageHoldSince
	}
	if !since.Equal(k.readRecord().ImageHoldSince) {
		_ = k.editRecord(func(r *record) { r.ImageHoldSince = since }) // or the wait begins later
	}
	isTimed := others.some(func(n neighbour) bool { return n.hasImageHold && !n.hasSettings() })
	k.editState(func(s *state) { s.timesImageHold = isTimed })
}

// endImageHold lifts the image's hold if its time is up.
func (k *Keeper) endImageHold() {
	if k.readState().timesImageHold {
		if err := k.releaseUnwantedKubelet(); err != nil {
			k.warn(err.Error())
		}
	}
}
