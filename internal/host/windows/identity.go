//go:build windows

package windows

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"
)

// VMID is the firmware's UUID, which on Azure is the VM's id.
func (*machine) VMID() (string, error) {
	id := cmp.Or(systemUUID(rawSMBIOS()), machineGUID())
	if id == "" {
		return "", errors.New("cannot tell which VM this is: it has neither an SMBIOS UUID nor a MachineGuid")
	}
	return id, nil
}

// systemUUID finds the UUID in the table "System Information", or returns "".
// Each table is a type, a length, its fields, and then texts that end in two zero bytes.
func systemUUID(raw []byte) string {
	const windowsHeader, systemInformation, uuidAt, uuidEnd = 8, 1, 8, 24
	for rest := raw[min(windowsHeader, len(raw)):]; len(rest) >= 2 && int(rest[1]) <= len(rest); {
		kind, length := rest[0], int(rest[1])
		if kind == systemInformation && length >= uuidEnd {
			return spellUUID(uuid.UUID(rest[uuidAt:uuidEnd]))
		}
		_, rest, _ = bytes.Cut(rest[length:], []byte{0, 0})
	}
	return ""
}

// spellUUID turns the first three fields round, as SMBIOS has their low bytes first. It returns "" for "not set".
func spellUUID(id uuid.UUID) string {
	if id == uuid.Nil || id == uuid.Max {
		return ""
	}
	slices.Reverse(id[0:4])
	slices.Reverse(id[4:6])
	slices.Reverse(id[6:8])
	return id.String()
}

// machineGUID is made anew by sysprep, and is the same in a backup.
func machineGUID() string { return textAt(`SOFTWARE\Microsoft\Cryptography`, "MachineGuid") }

// NoteInstallation leaves it to the flush after the next step to sync the note.
func (*machine) NoteInstallation(note string) {
	if noted, _ := os.ReadFile(note); string(noted) != machineGUID() {
		_ = os.WriteFile(note, []byte(machineGUID()), 0o600)
	}
}

func (m *machine) MadeFromImage(note string, stateBegan time.Time) bool {
	if noted, _ := os.ReadFile(note); uuid.Validate(string(noted)) == nil {
		return string(noted) != machineGUID()
	}
	installed, known := m.ProvisionedAt()
	return known && installed.After(stateBegan)
}

// UnmarkAgentFolder has nothing to do, since the machine's own id tells an image from a backup.
func (*machine) UnmarkAgentFolder() error { return nil }
