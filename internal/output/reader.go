package output

import (
	"io"
	"os"
)

// Reader follows a log as it grows, moves aside and starts over.
type Reader struct {
	log  Log
	file *os.File
}

// Follow returns a Reader at the start of what is kept of the log, which need not exist yet.
func (l Log) Follow() *Reader { return &Reader{log: l} }

// WriteTo copies all that has been added since the last call. Where a part was dropped unread, a line says so.
func (r *Reader) WriteTo(w io.Writer) (total int64, err error) {
	// The names are opened first, so that nothing written to a file before it moved aside is missed.
	unread, follows, err := r.log.partsAfter(r.file)
	if err != nil {
		return 0, err
	}
	if r.file != nil {
		emptied := rewindIfEmptied(r.file)
		total, err = r.copy(w, emptied)
	}
	for _, part := range unread {
		r.Close()
		r.file = part
		if err == nil {
			var n int64
			n, err = r.copy(w, !follows)
			total += n
		}
		follows = true
	}
	return total, err
}

// copy copies the rest of the open part. If what came before it may be missing, and is, it starts with the notice.
func (r *Reader) copy(w io.Writer, mayLackStart bool) (int64, error) {
	if !mayLackStart || !r.log.isCut() {
		return io.Copy(w, r.file)
	}
	if _, err := r.file.Seek(firstLine(r.file), io.SeekStart); err != nil {
		return 0, err
	}
	noticed, err := io.WriteString(w, cutNotice)
	if err != nil {
		return int64(noticed), err
	}
	copied, err := io.Copy(w, r.file)
	return int64(noticed) + copied, err
}

// Close releases the file.
func (r *Reader) Close() {
	if r.file != nil {
		r.file.Close()
	}
}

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
