package output

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/filelock"
	"github.com/afterboot/afterboot/internal/reserve"
)

// minPart is the least that a full disk cuts a part down to.
const minPart = 64 << 10

// capped appends to a log and keeps it within its size. A later attempt and the
// daemons of earlier ones may each have one on the same log, in different processes.
type capped struct {
	log     Log
	file    *os.File
	maxPart int64
	// ticket, if set, is what allows this writer to go on. See Log.ticket.
	ticket string
}

// errCleared means that the log which a daemon wrote to is gone.
var errCleared = errors.New("the log has been cleared")

// lock keeps other processes from moving, starting or clearing a log in the folder.
func (l Log) lock() (unlock func()) {
	lock := filelock.OnFolder(filepath.Dir(string(l)))
	_ = lock.Lock() // where that fails, as without the folder, the output matters more
	return func() { lock.Close() }
}

func (c *capped) open() error {
	file, err := durable.OpenFile(string(c.log), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	c.close()
	c.file = file
	return nil
}

func (c *capped) close() { c.file.Close() }

func (c *capped) Write(p []byte) (int, error) {
	if !hasName(c.file, string(c.log)) || sizeOf(c.file) >= c.maxPart {
		if err := c.findRoom(); err != nil {
			return 0, err
		}
	}
	n, err := c.file.Write(p)
	if reserve.Full(err) && c.giveWay() {
		n, err = c.file.Write(p)
	}
	return n, err
}

// hasName reports whether a file is open, and still at this path.
func hasName(file *os.File, path string) bool {
	named, _ := os.Stat(path)
	open, _ := file.Stat()
	return os.SameFile(open, named) // false if either is missing
}

func sizeOf(file *os.File) int64 {
	size, _ := file.Seek(0, io.SeekEnd)
	return size
}

// findRoom opens the current part, and begins a new one if that is full.
func (c *capped) findRoom() error {
	defer c.log.lock()()
	if c.ticket != "" && !c.log.honours(c.ticket) {
		c.close()
		return errCleared
	}
	if !hasName(c.file, string(c.log)) {
		if err := c.open(); err != nil {
			return err
		}
	}
	if sizeOf(c.file) < c.maxPart {
		return nil
	}
	if _, err := os.Stat(c.log.earlier()); !errors.Is(err, fs.ErrNotExist) {
		c.markCut()
	}
	return c.moveAside()
}

// moveAside begins a new part. Without an inode for that, it empties the one that it has.
func (c *capped) moveAside() error {
	_ = durable.Unlink(c.log.earlier()) // not every system replaces a file that someone is reading
	if err := durable.Rename(string(c.log), c.log.earlier()); err == nil {
		if c.open() == nil {
			return nil
		}
		_ = durable.Rename(c.log.earlier(), string(c.log)) // or the end is read from the earlier part
	}
	c.markCut()
	return c.empty()
}

// empty goes by the name where it must: Windows truncates no file through a handle that appends.
func (c *capped) empty() error {
	err := c.file.Truncate(0)
	if errors.Is(err, fs.ErrPermission) {
		return os.Truncate(string(c.log), 0)
	}
	return err
}

// giveWay answers a full disk: the log drops what it has, and from now on keeps to half of that.
// So it leaves room for the step's own work, and still ends with the step's last words.
func (c *capped) giveWay() bool {
	held := sizeOf(c.file)
	if info, err := os.Stat(c.log.earlier()); err == nil && durable.Unlink(c.log.earlier()) == nil {
		held += info.Size()
	}
	if held == 0 || c.empty() != nil {
		return false
	}
	c.maxPart = min(c.maxPart, max(held/4, minPart))
	c.markCut()
	return true
}

func (c *capped) markCut() { _ = durable.Overwrite(c.log.cutMark(), nil) } // the output matters more
