// Package output keeps what steps print: redacted before it touches the disk, and capped in size.
package output

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/reserve"
)

// Limit is the size up to which a log is whole. At half of it the log moves aside, and one such earlier part is kept.
type Limit int64

// The limits. The larger stays under the 256 MiB that every version of blob storage takes in one request.
const (
	Usual     Limit = 64 << 20
	ForUpload Limit = 200 << 20
)

// minPart is the least that a full disk cuts a part down to.
const minPart = 64 << 10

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

// Clear removes the log.
func (l Log) Clear() error {
	for _, path := range []string{l.earlier(), string(l), l.cutMark()} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Append returns a writer that adds to the log, without the secrets that r knows.
func (l Log) Append(r redact.Redactor, limit Limit) (io.WriteCloser, error) {
	if err := durable.MkdirAll(filepath.Dir(string(l)), 0o700); err != nil {
		return nil, err
	}
	file := &capped{log: l, maxPart: int64(limit / 2)}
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

func (w *writer) Close() error { return errors.Join(w.Writer.Close(), w.capped.file.Close()) }

type capped struct {
	log           Log
	file          *os.File
	size, maxPart int64
}

func (c *capped) open() error {
	file, err := os.OpenFile(string(c.log), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	c.file = file
	c.size, err = file.Seek(0, io.SeekEnd)
	return err
}

func (c *capped) Write(p []byte) (int, error) {
	if c.size >= c.maxPart {
		if _, err := os.Stat(c.log.earlier()); err == nil {
			c.markCut()
		}
		if err := c.moveAside(); err != nil {
			return 0, err
		}
	}
	n, err := c.file.Write(p)
	if reserve.Full(err) && c.giveWay() {
		n, err = c.file.Write(p)
	}
	c.size += int64(n)
	return n, err
}

// moveAside begins a new part. Without an inode for that, it empties the one that it has.
func (c *capped) moveAside() error {
	old := c.file
	if err := os.Rename(string(c.log), c.log.earlier()); err == nil {
		if c.open() == nil {
			return old.Close()
		}
		_ = os.Rename(c.log.earlier(), string(c.log)) // or the end is read from the earlier part
	}
	c.size = 0
	c.markCut()
	return old.Truncate(0)
}

// giveWay answers a full disk: the log drops what it has, and from now on keeps to half of that.
// So it leaves room for the step's own work, and still ends with the step's last words.
func (c *capped) giveWay() bool {
	held := c.size
	if info, err := os.Stat(c.log.earlier()); err == nil && os.Remove(c.log.earlier()) == nil {
		held += info.Size()
	}
	if held == 0 || c.file.Truncate(0) != nil {
		return false
	}
	c.size, c.maxPart = 0, min(c.maxPart, max(held/4, minPart))
	c.markCut()
	return true
}

func (c *capped) markCut() { _ = os.WriteFile(c.log.cutMark(), nil, 0o600) } // the output matters more

// Tail returns the log's last n bytes, or as many as can be read.
func (l Log) Tail(n int) string {
	tail := tailOf(string(l), n)
	if len(tail) < n {
		tail = tailOf(l.earlier(), n-len(tail)) + tail
	}
	return tail
}

func tailOf(path string, n int) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	size, _ := f.Seek(0, io.SeekEnd)
	tail := make([]byte, min(size, int64(n)))
	read, _ := f.ReadAt(tail, size-int64(len(tail)))
	return string(tail[:read])
}
