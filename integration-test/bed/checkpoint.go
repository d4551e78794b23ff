//go:build integration

package bed

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file has what the tests know of the checkpoint's layout, which is not part of Afterboot's interface.

// CheckpointDir holds the records, below a machine's root.
const CheckpointDir = StateDir + "/checkpoint"

// Names in CheckpointDir.
const (
	HeaderRecord   = "header.json"
	QueueRecord    = "queue.json"
	RunRecord      = "run.json"
	ReportRecord   = "report.json"
	HoldRecord     = "hold.json"
	UploadsRecord  = "uploads.json"
	StepRecordsDir = "steps"
	ReservePieces  = ".reserve-*"
)

// StepRecord names the record of a step's attempts.
func StepRecord(step string) string { return StepRecordsDir + "/" + step + ".json" }

// WaitRecord names the record that a wait step has once it has begun.
func WaitRecord(step string) string { return "waits/" + step + ".json" }

// AfterWriteOf names the fault point that follows a write of this record.
func AfterWriteOf(record string) string { return "after write /" + CheckpointDir + "/" + record }

// Record returns the path of a file in the checkpoint folder.
func (s Simulated) Record(name string) string { return s.Machine.Path(CheckpointDir, name) }

// Records lists the records that the machine has, by their names for Record.
func (s Simulated) Records() []string {
	return slices.DeleteFunc(FilesUnder(s.T, s.Record("")), func(name string) bool { return filepath.Ext(name) != ".json" })
}

// IsPaused reports whether a `disable` has been recorded. It tells a test when to go on, and is never what is checked.
func (s Simulated) IsPaused() bool { return s.queueHas("paused") }

// HasQueuedSettings reports whether settings have yet to take over. Like IsPaused, it is never what is checked.
func (s Simulated) HasQueuedSettings() bool { return s.queueHas("waiting") }

func (s Simulated) queueHas(key string) bool {
	queue, _ := os.ReadFile(s.Record(QueueRecord))
	return strings.Contains(string(queue), `"`+key+`":`)
}
