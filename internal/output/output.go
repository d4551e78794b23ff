// Package output keeps what steps print: redacted before it touches the disk, and capped in size.
package output

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/redact"
)

// Limit is the size up to which a log is whole. At half of it the log moves aside, and one such earlier part is kept.
type Limit int64

// The limits. The larger stays under the 256 MiB that every version of blob storage takes in one request.
const (
	Usual     Limit = 64 << 20
	ForUpload Limit = 200 << 20
)

// Log is the path of one step's output.
type Log string

// Stdout returns the log of a step in the state folder. It has standard error too, except for Custom Script.
func Stdout(stateDir, step string) Log { return Log(filepath.Join(Dir(stateDir), step+".log")) }

// Stderr returns the log that takes a Custom Script command's standard error.
func Stderr(stateDir, step string) Log { return Log(filepath.Join(Dir(stateDir), step+".err")) }

// Dir is the folder of all logs. It is outside the one that the guest agent uploads.
func Dir(stateDir string) string { return filepath.Join(stateDir, "logs") }

func (l Log) earlier() string { return string(l) + ".1" }

// cutMark is a file that exists once an earlier part has been dropped.
func (l Log) cutMark() string { return string(l) + ".cut" }

func (l Log) isCut() bool { return durable.Exists(l.cutMark()) }

// Exists reports whether any part of the log is there.
func (l Log) Exists() bool { return durable.Exists(string(l)) || durable.Exists(l.earlier()) }

// Clear removes the log. No daemon that wrote to it writes to the next.
func (l Log) Clear() error {
	defer l.lock()()
	for _, path := range []string{l.ticketFile(), l.earlier(), string(l), l.cutMark()} {
		if err := durable.Unlink(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Append returns a writer that adds to the log, without the secrets that r knows.
func (l Log) Append(r redact.Redactor, limit Limit) (io.WriteCloser, error) {
	if err := durable.MkdirUnsynced(filepath.Dir(string(l)), 0o700); err != nil {
		return nil, err
	}
	file := &capped{log: l, maxPart: int64(limit / 2)}
	defer l.lock()()
	if err := file.open(); err != nil {
		return nil, err
	}
	return &writer{r.Writer(file), r, file}, nil
}

type writer struct {
	*redact.Writer
	redactor redact.Redactor
	capped   *capped
}

func (w *writer) Close() error {
	defer w.capped.close()
	return w.Writer.Close()
}

// partsAfter opens the parts that come after one that is being read, and reports whether they directly follow it.
// Given nil, it opens them all.
func (l Log) partsAfter(read *os.File) (parts []*os.File, follows bool, err error) {
	defer l.lock()()
	for _, path := range []string{string(l), l.earlier()} {
		if hasName(read, path) {
			return parts, true, nil
		}
		switch part, err := durable.Open(path); {
		case err == nil:
			parts = slices.Insert(parts, 0, part)
		case !errors.Is(err, fs.ErrNotExist):
			closeAll(parts)
			return nil, false, err
		}
	}
	return parts, false, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// Say adds Afterboot's own words to a step's output. In a log they are redacted only as redact.Redactor.OwnWords does,
// so whatever they quote must be clean already.
func Say(to io.Writer, text string) error {
	if log, isLog := to.(*writer); isLog {
		to = log.capped
		text = log.redactor.OwnWords(text)
	}
	_, err := io.WriteString(to, text)
	return err
}
