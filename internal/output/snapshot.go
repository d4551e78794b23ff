package output

import (
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/tail"
)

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
	return tail.Cut(end, n)
}

func endOf(path string, n int) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	size := sizeOf(f)
	end := make([]byte, min(size, int64(n)))
	read, _ := f.ReadAt(end, size-int64(len(end)))
	return string(end[:read])
}
