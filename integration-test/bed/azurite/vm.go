//go:build integration

package azurite

import (
	"encoding/json"
	"fmt"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/fleet"
)

// LoggingVM is a machine with a prefix of its own in Azurite's container.
type LoggingVM struct {
	bed.VM
	Store  *Server
	Prefix string
}

// Settings has an outputUri under the prefix, which ends with query.
func (v LoggingVM) Settings(query, protected, public string) bed.Settings {
	return bed.Settings{
		Public:    bed.StorageSettings(v.Store.Origin, v.Store.Authority) + public,
		Protected: fmt.Sprintf("outputUri: %q\n%s", v.Store.URL()+"/"+v.Prefix+query, protected),
	}
}

// Logs returns what the machine has uploaded, by name.
func (v LoggingVM) Logs() map[string]string {
	return v.Store.Blobs(v.T, v.Prefix+"/"+v.folder())
}

// Entry returns what the machine has said of its default list.
func (v LoggingVM) Entry() (entry fleet.Entry) {
	v.T.Helper()
	blobs := v.Store.Blobs(v.T, v.Prefix+"/status/"+v.folder())
	bed.Must(v.T, json.Unmarshal([]byte(blobs["default.json"]), &entry))
	return entry
}

func (v LoggingVM) folder() string {
	instance := v.Machine.Metadata.Instance()
	return instance.Name + "-" + instance.VMID + "/"
}

// WantLogs checks all that the machine has uploaded.
func (v LoggingVM) WantLogs(want map[string]string) {
	v.T.Helper()
	if diff := cmp.Diff(want, v.Logs()); diff != "" {
		v.T.Errorf("%.2000s", diff)
	}
}
