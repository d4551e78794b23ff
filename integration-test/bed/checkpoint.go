//go:build integration

package bed

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/store/journal"
	"github.com/afterboot/afterboot/internal/vmkey"
)

// This file has what the tests know of the checkpoint's layout, which is not part of Afterboot's interface.

// CheckpointDir holds the records, below a machine's root.
const CheckpointDir = StateDir + "/checkpoint"

// Names in CheckpointDir.
const (
	HeaderFile       = "header.json"
	JournalFile      = "journal"
	WitnessFile      = "journal.witness"
	InstallationFile = "installation"
	CopiesDir        = "settings"
	ReservePieces    = ".reserve-*"
)

// QueueRecord names the journal's record of the requests.
const QueueRecord = "queue"

// StepRecord names the journal's record of a step.
func StepRecord(step string) string { return "steps/" + step }

// WaitRecord names the record that a wait step has once it has begun.
func WaitRecord(step string) string { return "waits/" + step }

// RecordOfList is what a fault point calls a record of a list. The default list is "".
func RecordOfList(list, record string) string {
	if list == "" {
		return record
	}
	return list + ":" + record
}

// FollowsWriteOf reports whether a fault point follows a write of this record, alone or with others.
func FollowsWriteOf(record, point string) bool {
	names, isWrite := strings.CutPrefix(point, "after record ")
	return isWrite && slices.Contains(strings.Fields(names), record)
}

// InCheckpoint returns the path of a file in the checkpoint folder.
func (s Simulated) InCheckpoint(name string) string { return s.Machine.Path(CheckpointDir, name) }

// HasRecord reports whether the journal has this record. It tells a test when to go on, and is never what is checked.
func (s Simulated) HasRecord(name string) bool { return s.record(name) != nil }

// IsPaused reports whether a `disable` has been recorded. Like HasRecord, it is never what is checked.
func (s Simulated) IsPaused() bool { return s.queueHas("paused") }

// IsAtWork reports whether the runner has a worker for a list. Like HasRecord, it is never what is checked.
func (s Simulated) IsAtWork(list string) bool {
	return Exists(s.Machine.Path("run/afterboot/lists", list, "runner.pid"))
}

// HasQueuedSettings reports whether settings have yet to take over. Like HasRecord, it is never what is checked.
func (s Simulated) HasQueuedSettings() bool { return s.queueHas("waiting") }

func (s Simulated) queueHas(key string) bool {
	return bytes.Contains(s.record(QueueRecord), []byte(`"`+key+`":`))
}

// record returns nil if there is no such record to be read.
func (s Simulated) record(name string) []byte {
	j, err := openJournal(s.InCheckpoint(""))
	if err != nil {
		return nil
	}
	records, _ := j.Read()
	return records[name]
}

func openJournal(checkpoint string) (*journal.Journal, error) {
	text, err := os.ReadFile(filepath.Join(checkpoint, HeaderFile))
	if err != nil {
		return nil, err
	}
	var header struct{ Key vmkey.Key }
	if err := json.Unmarshal(text, &header); err != nil {
		return nil, err
	}
	return journal.New(filepath.Join(checkpoint, JournalFile), header.Key), nil
}

// EditRecords changes the text of each record in a checkpoint folder, and seals the journal again. No runner may be up.
func EditRecords(t *testing.T, checkpoint string, edit func([]byte) []byte) {
	t.Helper()
	j, err := openJournal(checkpoint)
	Must(t, err)
	records, err := j.Read()
	Must(t, err)
	edited := journal.Records{}
	for name, text := range records {
		edited[name] = edit(text)
	}
	Must(t, j.Replace(edited))
}

// StoredRoot stands for the machine's root in a state that is kept as test data.
const StoredRoot = "$ROOT"

// CopyState copies a state folder but for the runner, links and the room set aside, and gives the machine's root another name in it.
func CopyState(t *testing.T, from, to, oldRoot, newRoot string) {
	t.Helper()
	rename := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte(oldRoot), []byte(newRoot)) }
	Must(t, fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.HasPrefix(path, "bin/") || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		content, err := os.ReadFile(filepath.Join(from, path))
		Must(t, err)
		if entry.Name() != JournalFile {
			content = rename(content)
		}
		Must(t, os.MkdirAll(filepath.Dir(filepath.Join(to, path)), 0o755))
		return os.WriteFile(filepath.Join(to, path), content, 0o644)
	}))
	if checkpoint := filepath.Join(to, "checkpoint"); Exists(filepath.Join(checkpoint, JournalFile)) {
		EditRecords(t, checkpoint, rename)
	}
}
