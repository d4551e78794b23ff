package wait

import (
	"context"
	"net"
	"net/netip"
	"os"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
)

// Node is how the outside knows this machine.
type Node struct {
	VMID       string `json:"vmId"`
	VMName     string `json:"vmName"`
	Hostname   string `json:"hostname"`
	ResourceID string `json:"resourceId,omitempty"`
	// Addresses is never empty, and starts with the primary one.
	Addresses []string `json:"addresses"`
}

// silentTries is how often in a row the metadata service must be absent to be given up.
// One silence can be a network that is still coming up, and a wrong vmId would last the whole wait.
const silentTries = 5

// describe makes sure that the wait knows its node, and reports false if the wait ended first.
func (w *waiter) describe(ctx context.Context) bool {
	w.describing.Lock()
	defer w.describing.Unlock()
	if w.current().Node.VMID != "" {
		return true
	}
	silences := 0
	return w.persist(ctx, describing, func() error {
		instance, err := w.Metadata.Describe(ctx)
		if retry.MayPass(err) {
			silences = 0
			return err
		}
		hostname, _ := os.Hostname() // it only adds to the ids
		if err != nil {
			silences++
			if silences < silentTries || ctx.Err() != nil {
				return failure.New(failure.IdentityUnavailable, "If that lasts, the machine's own id, name and addresses are used.", "%v", err)
			}
			w.say("Using the machine's own id, name and addresses, since %s.", w.secrets.String(err.Error()))
			instance = identity.Instance{VMID: w.VMID, Name: hostname}
		}
		if len(instance.Addresses) == 0 {
			instance.Addresses = interfaceAddresses()
		}
		node := Node{VMID: instance.VMID, VMName: instance.Name, Hostname: hostname, ResourceID: instance.ResourceID, Addresses: instance.Addresses}
		return w.amend(func(p *page) { p.Wait.Node = node })
	})
}

// interfaceAddresses lists those that another machine might reach, IPv4 first, or else loopback.
func interfaceAddresses() []string {
	assigned, _ := net.InterfaceAddrs()
	var v4, v6 []string
	for _, network := range assigned {
		prefix, _ := netip.ParsePrefix(network.String())
		switch address := prefix.Addr(); {
		case !address.IsGlobalUnicast():
		case address.Is4():
			v4 = append(v4, address.String())
		default:
			v6 = append(v6, address.String())
		}
	}
	if len(v4)+len(v6) == 0 {
		return []string{"127.0.0.1"}
	}
	return append(v4, v6...)
}
