package handler

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/sirupsen/logrus"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/runner"
	"github.com/afterboot/afterboot/internal/text"
)

// A log is moved aside at this size, and one such earlier file is kept.
const maxLogMiB = 5

// openLog returns a JSON log, and a function that closes it. Entries with
// runner.EventField also become events, unless eventsFolder is empty.
func openLog(path, eventsFolder, version string, sequence int) (*logrus.Entry, func()) {
	file := &lumberjack.Logger{Filename: path, MaxSize: maxLogMiB, MaxBackups: 1}
	log := logrus.New()
	log.SetOutput(file)
	log.SetFormatter(unsigned{&logrus.JSONFormatter{TimestampFormat: time.RFC3339Nano, DisableHTMLEscape: true}})
	if eventsFolder != "" {
		log.AddHook(eventHook{folder: eventsFolder, version: version, sequence: sequence})
	}
	return log.WithField("version", version), func() { _ = file.Close() }
}

// unsigned is a last guard against a SAS signature in an error's text.
type unsigned struct{ logrus.Formatter }

func (u unsigned) Format(entry *logrus.Entry) ([]byte, error) {
	line, err := u.Formatter.Format(entry)
	return []byte(redact.Redactor{}.String(string(line))), err
}

// maxEventMessage keeps an event under the agent's limits of 3,072 characters
// a message and 6 KiB in all, even when much of it is escaped.
const maxEventMessage = 900

// eventHook leaves events in the agent's folder. They are telemetry that leaves the VM, so they must hold no secret.
type eventHook struct {
	folder, version string
	sequence        int
}

// eventLevels has the agent's name for each level that Afterboot logs at.
var eventLevels = map[logrus.Level]string{logrus.ErrorLevel: "Error", logrus.WarnLevel: "Warning", logrus.InfoLevel: "Informational"}

func (eventHook) Levels() []logrus.Level { return slices.Collect(maps.Keys(eventLevels)) }

func (h eventHook) Fire(entry *logrus.Entry) error {
	task, wanted := entry.Data[runner.EventField].(string)
	if !wanted {
		return nil
	}
	message := text.Head(redact.Redactor{}.String(entry.Message), maxEventMessage)
	now := time.Now()
	event, _ := json.Marshal(map[string]string{ // strings always encode
		"Version":     h.version,
		"TaskName":    task,
		"EventLevel":  eventLevels[entry.Level],
		"Message":     message,
		"OperationId": strconv.Itoa(h.sequence),
		"Timestamp":   now.UTC().Format(time.RFC3339Nano),
		"EventPid":    strconv.Itoa(os.Getpid()),
		"EventTid":    strconv.Itoa(os.Getpid()),
	})
	// The agent reads only <digits>.json, so it never sees half of one.
	path := filepath.Join(h.folder, strconv.FormatInt(now.UnixNano(), 10)+".json")
	if err := durable.Overwrite(path+".tmp", event); err == nil {
		_ = durable.Rename(path+".tmp", path)
	}
	return nil // the agent empties the folder at any moment, and the log has the entry too
}
