package output

import (
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/text"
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

const cutNotice = "--- the start of this log was dropped, as it grew too long ---\n"

// Snapshot is what was kept of a log at one moment. It stays so when the log grows, moves aside or is cleared.
type Snapshot struct {
	parts []*io.SectionReader
	files []*os.File
}

// Snapshot opens the log. The error is fs.ErrNotExist if there is none.
func (l Log) Snapshot() (*Snapshot, error) {
	files, _, err := l.partsAfter(nil)
	if len(files) == 0 {
		return nil, cmp.Or(err, fs.ErrNotExist)
	}
	s := &Snapshot{files: files}
	for _, file := range files {
		s.parts = append(s.parts, io.NewSectionReader(file, 0, sizeOf(file)))
	}
	if l.isCut() {
		first := s.parts[0]
		start := firstLine(first)
		s.parts[0] = io.NewSectionReader(first, start, first.Size()-start)
		s.parts = slices.Insert(s.parts, 0, io.NewSectionReader(strings.NewReader(cutNotice), 0, int64(len(cutNotice))))
	}
	return s, nil
}

// firstLine returns where the first whole line starts in a part whose forerunner is gone, or 0 if none starts soon.
func firstLine(part io.ReaderAt) int64 {
	head := make([]byte, 4096)
	n, _ := part.ReadAt(head, 0)
	start := bytes.IndexByte(head[:n], '\n') + 1
	if start == n { // the only line is better than none
		return 0
	}
	return int64(start)
}

// Reader returns a new reader of the whole.
func (s *Snapshot) Reader() io.ReadSeeker {
	var size int64
	for _, part := range s.parts {
		size += part.Size()
	}
	return io.NewSectionReader(s, 0, size)
}

// ReadAt implements io.ReaderAt.
func (s *Snapshot) ReadAt(p []byte, offset int64) (int, error) {
	var rest []io.Reader
	for _, part := range s.parts {
		skipped := min(offset, part.Size())
		rest = append(rest, io.NewSectionReader(part, skipped, part.Size()-skipped))
		offset -= skipped
	}
	return io.ReadFull(io.MultiReader(rest...), p)
}

// Close releases the files.
func (s *Snapshot) Close() { closeAll(s.files) }

// Tail returns the log's end in at most n bytes, or as much as can be read. If that is not all of it, a mark says so.
func (l Log) Tail(n int) string {
	more := n + 1 // tells whether there is more
	end := endOf(string(l), more)
	if len(end) < more {
		end = endOf(l.earlier(), more-len(end)) + end
	}
	if len(end) <= n && !l.isCut() {
		return end
	}
	return text.Tail(end, n)
}

func endOf(path string, n int) string {
	f, err := durable.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	size := sizeOf(f)
	end := make([]byte, min(size, int64(n)))
	read, _ := f.ReadAt(end, size-int64(len(end)))
	return string(end[:read])
}
