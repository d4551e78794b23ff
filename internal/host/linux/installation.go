//go:build linux

package linux

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
)

const (
	machineIDFile = "/etc/machine-id"
	// agentMark is a file in the guest agent's folder. Deprovisioning empties that folder. The
	// agent's tidying on a VM with a new id takes only the files that it knows, and so leaves the mark.
	agentMark     = "/var/lib/waagent/afterboot.mark"
	agentMarkText = "While this file is here, Afterboot knows that the machine has not been deprovisioned.\n"
)

// installation is what tells a backup of this machine from an image of it. Both get a new VM id.
type installation struct {
	MachineID string `json:"machineId"`
	Marked    bool   `json:"marked"`
}

func (m *machine) installation() installation {
	id, _ := m.firstOf(machineIDFile) // some containers have none
	return installation{MachineID: id, Marked: m.has(agentMark)}
}

// NoteInstallation leaves it to the flush after the next step to sync both files.
func (m *machine) NoteInstallation(note string) {
	if m.has(filepath.Dir(agentMark)) && !m.has(agentMark) {
		_ = os.WriteFile(m.Path(agentMark), []byte(agentMarkText), 0o600)
	}
	now, _ := json.Marshal(m.installation())
	if noted, _ := os.ReadFile(note); !bytes.Equal(noted, now) {
		_ = os.WriteFile(note, now, 0o600)
	}
}

func (m *machine) MadeFromImage(note string, stateBegan time.Time) bool {
	var then installation
	if data, err := os.ReadFile(note); err != nil || json.Unmarshal(data, &then) != nil {
		id, err := os.Stat(m.Path(machineIDFile))
		return err == nil && id.ModTime().After(stateBegan)
	}
	now := m.installation()
	deprovisioned := then.Marked && !now.Marked
	return deprovisioned || now.MachineID != then.MachineID
}

func (m *machine) UnmarkAgentFolder() error { return durable.Remove(m.Path(agentMark)) }
