// Package journal keeps named records in one file that only grows, until it is compacted.
//
// A change of any number of records is one batch: a line for each record, then a line that seals them.
//
//	steps/driver	{"success":…}
//	queue	{"lastId":3,…}
//	=17 9f2c…
//
// The seal has the batch's number and a keyed hash. A batch counts once its seal is whole, so a
// crash loses at most the batch that was being written. A second file, the witness, has the number
// of the latest batch that is known to be on disk. It tells a crash from a journal that has been
// deleted, cut short or replaced by an older copy. The witness itself may be lost without harm.
package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/vmkey"
)

// ErrDamaged means that the journal lacks a batch that was once on disk.
var ErrDamaged = errors.New("changes that were saved are missing or unreadable")

// Records has the text of each record, by name. Neither has a line break, and a name has no tab.
// In a change, a record without text is deleted.
type Records map[string][]byte

// Journal is one process's view of the file. Any number may read at once. Those who write must share a lock.
type Journal struct {
	path string
	key  vmkey.Key

	records Records
	number  int    // of the latest batch
	seal    []byte // of that batch
	size    int64  // up to the end of that seal
	base    int64  // the size of the first batch
	// seen is how the file was when this process last knew all of it.
	seen fs.FileInfo
	// lost says that the file has been damaged, but that this process knows all that was in it.
	lost bool
}

// New returns a journal that has read nothing yet. The file need not exist.
func New(path string, key vmkey.Key) *Journal {
	return &Journal{path: path, key: key, records: Records{}}
}

// Read returns the records as they are now. The map is the journal's own, and is valid until its next call.
func (j *Journal) Read() (Records, error) {
	now, err := os.Stat(j.path)
	if err == nil && j.isAsSeen(now) {
		return j.records, nil
	}
	records, err := j.read()
	if err == nil {
		j.seen = now
	}
	return records, err
}

// isAsSeen saves a process that asks five times a second from reading. A write never relies on it.
func (j *Journal) isAsSeen(now fs.FileInfo) bool {
	return durable.Unchanged(now, j.seen) && now.Size() == j.size
}

func (j *Journal) read() (Records, error) {
	j.seen = nil
	witnessed := j.readWitness() // first, since it is written last
	rest, continues, err := j.readOn()
	if err != nil {
		return nil, err
	}
	next := j
	if !continues {
		next = New(j.path, j.key)
	}
	next.takeBatches(rest)

	// A file comes into being with its first batch whole.
	lacksFirstBatch := rest != nil && next.number == 0
	switch {
	case next.number >= max(witnessed, j.number) && !lacksFirstBatch:
		*j = *next
		j.lost = false
	case witnessed == j.number && j.number > 0:
		j.lost = true
	default:
		return nil, ErrDamaged
	}
	return j.records, nil
}

// readOn returns what follows the latest seal that was read. If that seal is not in its place, it returns the whole file.
// Content is nil only if there is no file.
func (j *Journal) readOn() (content []byte, continues bool, err error) {
	file, err := durable.Open(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	defer file.Close()
	if j.number > 0 {
		content, err = readFrom(file, j.size-int64(len(j.seal)))
		if rest, found := bytes.CutPrefix(content, j.seal); found || err != nil {
			return rest, true, err
		}
	}
	content, err = readFrom(file, 0)
	return content, false, err
}

func readFrom(file *os.File, offset int64) ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(file, offset, math.MaxInt64))
}

// takeBatches applies the whole batches at the start of content.
func (j *Journal) takeBatches(content []byte) {
	for {
		change, number, length := j.parseBatch(content)
		inOrder := j.number == 0 || number == j.number+1
		if length == 0 || !inOrder {
			return
		}
		j.take(change, number, content[:length])
		content = content[length:]
	}
}

func (j *Journal) take(change Records, number int, batch []byte) {
	j.records.apply(change)
	j.number = number
	j.seal = batch[len(batch)-sealLength(number):]
	if j.size == 0 {
		j.base = int64(len(batch))
	}
	j.size += int64(len(batch))
}

func (r Records) apply(change Records) {
	for name, text := range change {
		if len(text) == 0 {
			delete(r, name)
		} else {
			r[name] = text
		}
	}
}

// Write makes a change in one move, and returns once that is on disk.
func (j *Journal) Write(change Records) error {
	if _, err := j.read(); err != nil {
		return err
	}
	if j.number == 0 || j.lost {
		whole := maps.Clone(j.records)
		whole.apply(change)
		return j.Replace(whole)
	}
	batch := j.formatBatch(laterBatch, change, j.number+1)
	if err := durable.WriteAt(j.path, batch, j.size); err != nil {
		return err
	}
	j.take(change, j.number+1, batch)
	j.writeWitness()
	j.seen, _ = os.Stat(j.path) // without it the next Read is only slower

	// The slack keeps the cost of compaction for each write constant, however many records there are.
	const slack = 1 << 20
	if j.size > 4*j.base+slack {
		_ = j.Compact() // the change is saved either way
	}
	return nil
}

// Compact drops the earlier text of records from the file.
func (j *Journal) Compact() error {
	records, err := j.read()
	if err != nil || (j.size == j.base && !j.lost) {
		return err
	}
	return j.Replace(records)
}

// Replace makes these the only records, in one move.
func (j *Journal) Replace(records Records) error {
	number := max(j.number, j.readWitness()) + 1
	batch := j.formatBatch(firstBatch, records, number)
	if err := durable.WriteFile(j.path, batch, 0o600); err != nil {
		return err
	}
	*j = *New(j.path, j.key)
	j.take(records, number, batch)
	j.writeWitness()
	return nil
}

func (j *Journal) witnessPath() string { return j.path + ".witness" }

// readWitness returns zero if the witness is missing, damaged or another journal's.
func (j *Journal) readWitness() int {
	text, _ := durable.ReadFile(j.witnessPath())
	var number int
	if _, err := fmt.Sscanf(string(text), "=%d ", &number); err != nil || !bytes.HasPrefix(text, j.sealOf(witness, nil, number)) {
		return 0
	}
	return number
}

// writeWitness does not wait for the disk, and may fail: a witness that is behind only proves less.
func (j *Journal) writeWitness() {
	if file, err := durable.OpenFile(j.witnessPath(), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(j.sealOf(witness, nil, j.number))
		file.Close()
	}
}
