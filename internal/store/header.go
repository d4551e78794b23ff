package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/reserve"
	"github.com/afterboot/afterboot/internal/vmkey"
)

// Format is the version of all that is stored. A release opens its own format and every earlier one.
const Format = 2

// ErrNone means that there is no state, or only another VM's.
var ErrNone = errors.New("no settings have been applied")

// header is the one file that every release can read. It says how to read the others.
type header struct {
	Format int       `json:"format"`
	VM     string    `json:"vm"`
	Key    vmkey.Key `json:"key"`
	// Seal keeps a damaged id from passing for another VM's, whose steps would run again. Format 1 has none.
	Seal string `json:"seal"`
}

func (h header) seal() string { return h.Key.Sum("header", h.VM) }

func (p Place) headerFile() string { return filepath.Join(p.Checkpoint(), "header.json") }

func (p Place) readHeader() (header, error) {
	var h header
	text, err := durable.ReadFile(p.headerFile())
	if errors.Is(err, fs.ErrNotExist) {
		if others, _ := filepath.Glob(filepath.Join(p.Checkpoint(), "[a-z]*")); len(others) > 0 {
			return h, Damaged(p.headerFile(), fs.ErrNotExist)
		}
		return h, ErrNone
	} else if err != nil {
		return h, fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	if err := json.Unmarshal(text, &h); err != nil {
		return h, Damaged(p.headerFile(), err)
	}
	if h.Format == Format && h.Seal != h.seal() {
		return h, Damaged(p.headerFile(), errors.New("its content has changed"))
	}
	return h, nil
}

func (p Place) checkHeader(h header) error {
	switch {
	case h.Format > Format:
		return failure.New(failure.StateUnreadable, "Go back to the newer version of Afterboot.",
			"the state in %s has format %d, and this version reads up to %d", p.Checkpoint(), h.Format, Format)
	case h.Format < 1 || h.VM == "" || len(h.Key) != vmkey.Size:
		return Damaged(p.headerFile(), errors.New("a field is missing"))
	}
	return nil
}

func (p Place) writeHeader(h header) error {
	h.Seal = h.seal()
	return p.write(reserve.Notable, func() error {
		if err := durable.MkdirAll(p.Checkpoint(), 0o700); err != nil {
			return err
		}
		return durable.WriteJSON(p.headerFile(), h)
	})
}

// write calls fn, which writes into the checkpoint, with as much of the reserve as it is worth.
func (p Place) write(need reserve.Need, fn func() error) error {
	if err := reserve.Write(p.Checkpoint(), need, fn); err != nil {
		return fmt.Errorf("cannot write the checkpoint: %w", err)
	}
	return nil
}

// Damaged is the failure for a file of the state that is not as it was written.
func Damaged(path string, why error) *failure.Error {
	return failure.New(failure.StateUnreadable,
		"Restore the file as it last was, or its whole folder from a backup. "+
			"Or run `afterboot clean` and deploy again, after which every step runs again.",
		"%s is damaged: %v", path, why)
}
