package fetch

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/trust"
)

// cache is one flat folder:
//
//	sha256-DIGEST  content
//	seal-DIGEST    the state in which large content was last known to be intact
//	url-KEY        the version that an unpinned URL gave last
//	layers-url-KEY the files that an artifact held last, for an entry whose pin, if any, ends KEY
//	partial-KEY    a download that is not finished
//	resume-KEY     which bytes of that are on disk
//
// Anything in it may be missing or damaged, at the cost of a download.
type cache struct {
	machine      Machine
	dir          string
	boot         string
	bound, spare int64

	pruning sync.RWMutex // keeps prune apart from what must not lose a file halfway
	sealing sync.Mutex   // keeps content and its seal together

	mu     sync.Mutex
	claims map[string]int64 // for the key of each download under way, the room that is set aside for it
}

const (
	indexPrefix   = "url-"
	listingPrefix = "layers-"
)

// version identifies what a URL gave, or what an artifact held.
type version struct {
	Digest string  `json:"sha256,omitempty"`
	Layers []Layer `json:"layers,omitempty"`
	ETag   string  `json:"etag,omitempty"`
	// Update is the one during which the source last said so.
	Update string `json:"update,omitempty"`
	// ForCustomScript says that the content has any gzip encoding undone. Steps get the bytes as they are served.
	ForCustomScript bool `json:"forCustomScript,omitempty"`
}

func newCache(machine Machine, dir, boot string) *cache {
	return &cache{machine: machine, dir: dir, boot: boot, bound: cacheBound, spare: spareSpace, claims: map[string]int64{}}
}

func (c *cache) path(name string) string { return filepath.Join(c.dir, name) }

func (c *cache) create() error {
	c.mu.Lock() // or a file could be committed to a folder that is not yet on disk
	defer c.mu.Unlock()
	return durable.MkdirAll(c.dir, 0o700)
}

// write puts a record on disk, and with it the names of all other files.
func (c *cache) write(name string, record any) error {
	if err := c.create(); err != nil {
		return err
	}
	c.pruning.RLock()
	defer c.pruning.RUnlock()
	return durable.WriteJSON(c.path(name), record)
}

func contentName(digest string) string { return "sha256-" + digest }

// indexName leaves out a URL's credentials, so that it outlasts their rotation.
func indexName(uri string) string {
	if u, err := url.Parse(uri); err == nil {
		if trust.HasSAS(u) {
			u.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), isSASParameter), "&")
		}
		if u.User != nil {
			u.User = url.User(u.User.Username())
		}
		u.Fragment = ""
		uri = u.String()
	}
	key := sha256.Sum256([]byte(uri))
	return indexPrefix + hex.EncodeToString(key[:])
}

func isSASParameter(pair string) bool {
	key, _, _ := strings.Cut(pair, "=")
	switch strings.ToLower(key) {
	case "sig", "sv", "ss", "srt", "sr", "sp", "st", "se", "si", "sip", "spr", "sdd", "ses", // service and account
		"skoid", "sktid", "skt", "ske", "sks", "skv", "skdutid", "saoid", "suoid", "sduoid", "scid", "srh", "srq", // user delegation
		"rscc", "rscd", "rsce", "rscl", "rsct": // response headers
		return true
	}
	return false
}

func isDigest(s string) bool {
	return len(s) == 2*sha256.Size && strings.Trim(s, "0123456789abcdef") == ""
}

// lookup returns what a URL gave last, and whether the cache still has that.
func (c *cache) lookup(uri string) (version, bool) {
	known := durable.ReadJSON[version](c.path(indexName(uri)))
	return known, isDigest(known.Digest) && httpguts.ValidHeaderFieldValue(known.ETag) && c.has(known.Digest)
}

func (c *cache) open(digest string) (*os.File, error) {
	if !isDigest(digest) {
		return nil, fmt.Errorf("%q is not a SHA-256 digest", digest)
	}
	return durable.Open(c.path(contentName(digest)))
}

func (c *cache) has(digest string) bool { return c.holds(contentName(digest)) }

func (c *cache) holds(name string) bool {
	info, err := os.Stat(c.path(name))
	return err == nil && info.Mode().IsRegular()
}
