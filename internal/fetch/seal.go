package fetch

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
)

// sealedSize is the size from which content is worth a seal. Less is simply hashed and copied at every use.
const sealedSize = 1 << 20

// ErrEdited is Place's error if something changed the content after Ensure. Ensure mends that.
var ErrEdited = errors.New("its copy in the cache was changed meanwhile")

// seal says that content had its digest while its file was in this state, which spares hashing it again.
// It holds for one boot, since a power cut can keep an edit and lose the time that it was made.
type seal struct {
	Boot  string         `json:"boot"`
	State host.FileState `json:"state"`
}

// isSealable is false on a system where nothing shows that a file has not been changed.
func isSealable(state host.FileState) bool { return state.Size >= sealedSize && state.Changed != 0 }

func sealName(digest string) string { return "seal-" + digest }

func (c *cache) stateOf(info fs.FileInfo, err error) host.FileState {
	if err != nil {
		return host.FileState{}
	}
	return c.machine.StateOf(info)
}

// sameContent overlooks Changed, which moves when a step's folder, and its link to the content, is removed.
func sameContent(a, b host.FileState) bool {
	a.Changed = b.Changed
	return a == b
}

// entry is content in the cache, open, with its state at that moment.
type entry struct {
	*os.File
	cache  *cache
	digest string
	state  host.FileState
	seal   seal // zero if it has none
}

func (c *cache) inspect(digest string) (*entry, error) {
	c.sealing.Lock()
	defer c.sealing.Unlock()
	file, err := c.open(digest)
	if err != nil {
		return nil, err
	}
	return &entry{file, c, digest, c.stateOf(file.Stat()), durable.ReadJSON[seal](c.path(sealName(digest)))}, nil
}

// putSeal vouches for content in this state. An edit within the same tick of the clock would leave
// the state as it is, so the seal counts only once its own time shows that the clock has moved on.
func (c *cache) putSeal(digest string, state host.FileState) bool {
	path := c.path(sealName(digest))
	data, err := json.Marshal(seal{Boot: c.boot, State: state})
	for range 25 { // a tick is at most 10 ms, but some file systems count in seconds
		if durable.RemoveAll(path) != nil || err != nil || c.boot == "" || !isSealable(state) || durable.Overwrite(path, data) != nil {
			break
		}
		if c.stateOf(os.Stat(path)).Changed > state.Changed {
			return true
		}
		time.Sleep(time.Millisecond)
	}
	_ = durable.Unlink(path)
	return false
}

// admit gives a file that is whole, verified and on disk its name in the cache.
func (c *cache) admit(path, digest string) error {
	defer fault.Around("cache", digest)()
	c.sealing.Lock()
	defer c.sealing.Unlock()
	if err := durable.Rename(path, c.path(contentName(digest))); err != nil {
		return err
	}
	c.putSeal(digest, c.stateOf(os.Stat(c.path(contentName(digest)))))
	return nil
}

// intact reports whether the content is there and still has its digest.
func (c *cache) intact(ctx context.Context, digest string) bool {
	e, err := c.inspect(digest)
	if err != nil {
		return false
	}
	defer e.Close()
	switch {
	case !isSealable(e.state):
		return e.hashes(ctx, io.Discard)
	case e.seal.State != e.state:
		// A copy takes its place. The old file may have been given away, moved into place or granted capabilities, and is left to that.
		fresh := c.newPartial(rand.Text())
		defer fresh.close(false)
		return fresh.restart() == nil && e.hashes(ctx, fresh.file) && fresh.commit(digest) == nil
	case e.seal.Boot == c.boot:
		return true
	case !e.hashes(ctx, io.Discard):
		return false
	}
	c.sealing.Lock()
	defer c.sealing.Unlock()
	c.putSeal(digest, e.state) // which is worthless if the file has changed since
	return true
}

func (e *entry) hashes(ctx context.Context, copyTo io.Writer) bool {
	defer context.AfterFunc(ctx, func() { _ = e.Close() })() // hashing gigabytes takes a while
	sum := sha256.New()
	return copyPooled(io.MultiWriter(sum, copyTo), e) == nil && hex.EncodeToString(sum.Sum(nil)) == e.digest
}

// lend makes path a hard link to sealed content, if nothing else would see an edit to it. After an error, path is to be removed.
func (e *entry) lend(path string, mode fs.FileMode) error {
	c := e.cache
	c.sealing.Lock()
	defer c.sealing.Unlock()
	isFree := c.boot != "" && e.seal.Boot == c.boot && c.machine.Unshared(e.File)
	isAsSealed := sameContent(c.stateOf(e.Stat()), e.seal.State) && sameContent(c.stateOf(os.Stat(e.Name())), e.seal.State)
	if !isFree || !isAsSealed {
		return errors.New("it is in other use")
	}
	if err := os.Link(e.Name(), path); err != nil {
		return err
	}
	if err := e.Chmod(mode); err != nil || c.putSeal(e.digest, c.stateOf(e.Stat())) {
		return err
	}
	return errors.New("it cannot be sealed again")
}
