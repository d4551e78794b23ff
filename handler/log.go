package handler

import (
	"time"

	"github.com/sirupsen/logrus"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/afterboot/afterboot/internal/redact"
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
