package fetch

import (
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

// remember stores an answer with the update that it counts for, which is none if AskAgain has been called since it was asked for.
func (f *Fetcher) remember(name string, got version, asked stamp) error {
	f.stamping.RLock()
	defer f.stamping.RUnlock()
	got.Update = ""
	if asked.round == f.stamp.round {
		got.Update = asked.update
	}
	return f.cache.write(name, got)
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
		isAnswer := strings.HasPrefix(name, indexPrefix) || strings.HasPrefix(name, listingPrefix)
		if !isAnswer || !chosen(name) {
			continue
		}
		if known := durable.ReadJSON[version](f.cache.path(name)); known.Update != "" {
			known.Update = ""
			if f.cache.write(name, known) != nil {
				_ = durable.Remove(f.cache.path(name)) // which works on a full disk too, and costs a download
			}
		}
	}
}
