package fetch

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/settings"
)

const (
	// cacheBound is the size beyond which the cache takes only what the step at hand needs.
	cacheBound = 8 << 30
	// spareSpace is what fetching ahead leaves free on the disk, for the steps that run meanwhile.
	spareSpace = 2 << 30
	// assumedSize is the most that is fetched ahead of a file whose size the server does not tell.
	assumedSize = 64 << 20
)

// reserve sets room aside for a download ahead of its step, in place of what it had. Small files, which may be thousands, are let through.
func (p *partial) reserve(size int64) error {
	c := p.cache
	if err := c.create(); err != nil || size < sealedSize {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.claims[p.key] = 0
	wanted := size
	for _, reserved := range c.claims {
		wanted += reserved
	}
	free := c.machine.DiskAt(c.dir).Free
	if free-wanted < c.spare || c.size()+wanted > c.bound {
		return errors.New("there is no room to fetch it ahead of its step")
	}
	c.claims[p.key] = size
	return nil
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

// Prune removes from the cache everything that keep does not refer to.
// It fails, though it keeps them, if the files that are left exceed the cache's bound.
func (f *Fetcher) Prune(keep []settings.File) error {
	if f.config.ReadOnly {
		return nil
	}
	c := f.cache
	c.pruning.Lock()
	defer c.pruning.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	wanted := map[string]bool{}
	for _, file := range keep {
		wanted[listingName(file)] = true
		for _, layer := range c.listing(file).Layers {
			wanted[contentName(layer.SHA256)], wanted[sealName(layer.SHA256)] = true, true
		}
		digest := file.SHA256
		if digest == "" {
			known, found := c.lookup(file.URI)
			digest, wanted[indexName(file.URI)] = known.Digest, found
		}
		wanted[contentName(digest)], wanted[sealName(digest)] = true, true
		if key := partialKey(file); c.holds(resumeName(key)) && !c.has(file.SHA256) {
			wanted[partialName(key)], wanted[resumeName(key)] = true, true
		}
	}
	err := durable.KeepOnly(c.dir, func(name string) bool {
		_, key, _ := strings.Cut(name, "-")
		_, claimed := c.claims[key]
		return claimed || wanted[name]
	})
	if err != nil {
		return fmt.Errorf("cannot prune the cache: %w", err)
	}
	if size := c.size(); size > c.bound {
		return fmt.Errorf("cannot keep the cache within %s: the files of the settings take %s",
			humanize.IBytes(uint64(c.bound)), humanize.IBytes(uint64(size)))
	}
	return nil
}
