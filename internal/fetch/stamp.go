package fetch

import (
	"encoding/json"
	"os"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/settings"
)

// stamp says when a source was asked. Its update is stored with the answer, which spares asking again during that update.
type stamp struct {
	update string
	round  int // how often AskAgain had been called
}

// within reports whether an answer that was stamped so was given during this update.
func within(stamp, update string) bool { return update != "" && strings.HasPrefix(stamp, update) }

// stampNow is to be called before a source is asked.
func (f *Fetcher) stampNow() stamp {
	f.stamping.RLock()
	defer f.stamping.RUnlock()
	return f.stamp
}

func (f *Fetcher) beginUpdate(update string) {
	f.stamping.Lock()
	defer f.stamping.Unlock()
	f.stamp.update = update
}

// storeAnswer calls store with the update that an answer counts for, which is none if AskAgain has been called since it was asked for.
func (f *Fetcher) storeAnswer(asked stamp, store func(update string) error) error {
	f.stamping.RLock()
	defer f.stamping.RUnlock()
	if asked.round != f.stamp.round {
		return store("")
	}
	return store(asked.update)
}

// AskAgain makes the next recheck of each unpinned file ask its source, also in a later Fetcher.
// What a source has said, or has begun to say, stops counting for this update. Downloads go on.
func (f *Fetcher) AskAgain() {
	f.askAgain(func(string) bool { return true })
}

// AskAgainAbout is AskAgain for these files alone, less those with the URL of one that is in use.
func (f *Fetcher) AskAgainAbout(files, inUse []settings.File) {
	chosen := map[string]bool{}
	choose := func(files []settings.File, ask bool) {
		for _, file := range files {
			if file.SHA256 == "" {
				chosen[indexName(file.URI)], chosen[listingName(file)] = ask, ask
			}
		}
	}
	choose(files, true)
	choose(inUse, false)
	f.askAgain(func(name string) bool { return chosen[name] })
}

func (f *Fetcher) askAgain(chosen func(name string) bool) {
	if f.config.ReadOnly {
		return
	}
	f.stamping.Lock()
	defer f.stamping.Unlock()
	f.stamp.round++
	entries, _ := os.ReadDir(f.cache.dir) // there may be no cache yet
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case !chosen(name):
		case strings.HasPrefix(name, indexPrefix):
			var known version
			f.cache.unstamp(name, &known, &known.Update)
		case strings.HasPrefix(name, listingPrefix):
			var known listing
			f.cache.unstamp(name, &known, &known.Update)
		}
	}
}

// unstamp reads a JSON file into record, and stores it again with its field update emptied.
func (c *cache) unstamp(name string, record any, update *string) {
	data, err := os.ReadFile(c.path(name))
	if err != nil || json.Unmarshal(data, record) != nil || *update == "" {
		return
	}
	*update = ""
	data, _ = json.Marshal(record) // it has just been read as JSON
	if c.write(name, data) != nil {
		_ = durable.Remove(c.path(name)) // which works on a full disk too, and costs a download
	}
}
