package output

import (
	"io"
	"os"
	"strings"
)

// Reader follows a log as it grows, moves aside and starts over.
type Reader struct {
	log  Log
	file *os.File
}

// Follow returns a Reader at the start of what is kept of the log, which need not exist yet.
func (l Log) Follow() *Reader { return &Reader{log: l} }

// CopyTo copies all that has been added since the last call. Where a part was dropped unread, a line says so.
func (r *Reader) CopyTo(w io.Writer) error {
	// The names are opened first, so that nothing written to a file before it moved aside is missed.
	unread, follows, err := r.log.partsAfter(r.file)
	if err == nil && r.file != nil {
		err = r.copy(w, rewindIfEmptied(r.file))
	}
	for i, part := range unread {
		r.Close()
		r.file = part
		if err == nil {
			err = r.copy(w, i == 0 && !follows)
		}
	}
	return err
}

// copy copies the rest of the open part. If what came before it may be missing, and is, it starts with the notice.
func (r *Reader) copy(w io.Writer, mayLackStart bool) error {
	var rest io.Reader = r.file
	if mayLackStart && r.log.isCut() {
		if _, err := r.file.Seek(firstLine(r.file), io.SeekStart); err != nil {
			return err
		}
		rest = io.MultiReader(strings.NewReader(cutNotice), r.file)
	}
	_, err := io.Copy(w, rest)
	return err
}

// Close releases the file, if there is one.
func (r *Reader) Close() { r.file.Close() }

// rewindIfEmptied follows a log that has given way on a full disk, and reports whether it has.
func rewindIfEmptied(file *os.File) bool {
	at, _ := file.Seek(0, io.SeekCurrent)
	info, err := file.Stat()
	if err != nil || info.Size() >= at {
		return false
	}
	_, _ = file.Seek(0, io.SeekStart)
	return true
}
