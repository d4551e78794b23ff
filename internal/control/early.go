package control

import (
	"errors"
	"fmt"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/lifecycle"
)

// Early has the runner fetch this extension's settings without waiting for the guest agent, and returns at once.
// With holdKubelet, a machine that has had no settings yet keeps its kubelet from starting until they decide.
func (c Control) Early(extension string, holdKubelet bool) error {
	var unheld error // no reason not to start
	s, err := c.change(true, func(s *state) error {
		unconfigured := s.queue.Current == nil
		if holdKubelet {
			if err := c.holdKubeletOnce(unconfigured); err != nil {
				unheld = fmt.Errorf("cannot hold the kubelet: %w", err)
			}
		}
		if unconfigured { // otherwise the binary that is installed may be newer than the image's
			if err := c.install(); err != nil {
				return err
			}
		}
		order := lifecycle.Order{Extension: extension, Boot: s.boot, Env: c.Machine.Env().Essential()}
		return s.record(nil, lifecycle.EarlyOrdered{Order: order})
	})
	if err != nil {
		return err
	}
	// Not wake, which would wait: this early in a boot the start is queued behind the network.
	if served, err := c.isServed(s); served || err != nil {
		return errors.Join(unheld, err)
	}
	return errors.Join(unheld, c.Machine.StartRunner())
}

// holdKubeletOnce acts only the first time that it is called on a VM, and the hold then lasts by itself. Its
// note lies beside the state, since after a removal or `afterboot clean` nothing would lift another hold.
func (c Control) holdKubeletOnce(unconfigured bool) error {
	note := c.Machine.StateDir() + ".first-boot"
	vm, err := c.Machine.VMID()
	if noted, _ := durable.ReadFile(note); err != nil || string(noted) == vm {
		return err
	}
	if unconfigured {
		if _, err := c.Machine.HoldKubelet(); err != nil {
			return err
		}
	}
	return durable.WriteFile(note, []byte(vm), 0o600)
}
