package sim

import (
	"fmt"
	"net/http"

	"github.com/google/uuid"
)

const instanceDocument = `{
  "compute": {"vmId": %q, "name": %q, "resourceId": %q},
  "network": {"interface": [{"ipv4": {"ipAddress": [{"privateIpAddress": %q, "publicIpAddress": ""}]}, "ipv6": {"ipAddress": []}}]}
}
`

// Instance is what the metadata service says of the VM.
type Instance struct {
	VMID, Name string
	// Address is the VM's private IPv4 address.
	Address string
}

func newInstance() Instance {
	return Instance{VMID: uuid.NewString(), Name: "sim-vm", Address: "127.0.0.1"}
}

// Instance returns the VM's id, name and address. The address is loopback.
func (m *Metadata) Instance() Instance {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.instance
}

// renew makes this the metadata service of another VM, and returns that.
func (m *Metadata) renew() Instance {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.instance = newInstance()
	return m.instance
}

func (m *Metadata) serveInstance(w http.ResponseWriter, r *http.Request) {
	if reason := malformed(r); reason != "" {
		writeJSON(w, http.StatusBadRequest, map[string]string{"error": reason})
		return
	}
	vm := m.Instance()
	resourceID := resourceGroup + "/providers/Microsoft.Compute/virtualMachines/" + vm.Name
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	fmt.Fprintf(w, instanceDocument, vm.VMID, vm.Name, resourceID, vm.Address)
}
