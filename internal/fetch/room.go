package fetch

import (
	"errors"
	"os"
	"strings"
)

const (
	// cacheBound is the size beyond which the cache takes only what the step at hand needs.
	cacheBound = 8 << 30
	// spareSpace is what fetching ahead leaves free on the disk, for the steps that run meanwhile.
	spareSpace = 2 << 30
	// assumedSize is the most that is fetched ahead of a file whose size the server does not tell.
	assumedSize = 64 << 20
)

var errNoRoom = errors.New("there is no room to fetch it ahead of its step")

// reserve sets room aside for a download ahead of its step, in place of what it had. Small files, which may be thousands, are let through.
func (c *cache) reserve(t *transfer, size int64) error {
	if err := c.create(); err != nil || size < sealedSize {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reserved[t] = size
	var wanted int64
	for _, size := range c.reserved {
		wanted += size
	}
	free, known := c.machine.FreeSpace(c.dir)
	if (known && free-wanted < c.spare) || c.size()+wanted > c.bound {
		delete(c.reserved, t)
		return errNoRoom
	}
	return nil
}

func (c *cache) unreserve(t *transfer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.reserved, t)
}

// size adds up the content.
func (c *cache) size() (total int64) {
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), contentName("")) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}
