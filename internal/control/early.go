package control

import (
	"errors"
	"fmt"
	"os"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/reporter"
)

// Early has the runner fetch this extension's settings without waiting for the guest agent, and returns at once.
// With holdKubelet, a machine that has had no settings yet keeps its kubelet from starting until they decide.
func (c Control) Early(extension string, holdKubelet bool) error {
	boot, err := c.Machine.BootID()
	if err != nil {
		return err
	}
	var unheld error // no reason not to start
	state, err := c.change(true, func(state *reporter.Reporter, q lifecycle.Queue) error {
		if holdKubelet {
			if err := c.holdKubeletOnce(q.Current == nil); err != nil {
				unheld = fmt.Errorf("cannot hold the kubelet: %w", err)
			}
		}
		if q.Current == nil { // otherwise the binary that is installed may be newer than the image's
			if err := c.Machine.Install(); err != nil {
				return err
			}
		}
		order := lifecycle.Order{Extension: extension, Boot: boot, Env: c.Machine.Env().Essential()}
		_, err := state.RecordLocked(nil, lifecycle.EarlyOrdered{Order: order})
		return err
	})
	if err != nil {
		return err
	}
	// Not wake, which would wait: this early in a boot the start is queued behind the network.
	if needed, err := c.needsRunner(state); !needed || err != nil {
		return errors.Join(unheld, err)
	}
	return errors.Join(unheld, c.Machine.StartRunner())
}

// holdKubeletOnce acts only the first time that it is called on a VM, and the hold then lasts by itself. Its
// note lies beside the state, since after a removal or `afterboot clean` nothing would lift another hold.
func (c Control) holdKubeletOnce(unconfigured bool) error {
	note := c.Machine.StateDir() + ".first-boot"
	vm, err := c.Machine.VMID()
	if noted, _ := os.ReadFile(note); err != nil || string(noted) == vm {
		return err
	}
	if unconfigured {
		if _, err := c.Machine.HoldKubelet(); err != nil {
			return err
		}
	}
	return durable.WriteFile(note, []byte(vm), 0o600)
}
