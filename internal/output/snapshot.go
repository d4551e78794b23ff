package output

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
)

const cutNotice = "--- the start of this log was dropped, as it grew too long ---\n"

// Snapshot is what was kept of a log at one moment. It stays so when the log grows, moves aside or is cleared.
type Snapshot struct {
	parts []*io.SectionReader
	files []*os.File
}

// Snapshot opens the log. The error is fs.ErrNotExist if there is none.
func (l Log) Snapshot() (*Snapshot, error) {
	s := &Snapshot{}
	err := l.locked(func() error {
		for _, path := range []string{l.earlier(), string(l)} {
			if err := s.add(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	if s.files == nil {
		return nil, fs.ErrNotExist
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

func (s *Snapshot) add(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekEnd)
	s.files, s.parts = append(s.files, file), append(s.parts, io.NewSectionReader(file, 0, size))
	return err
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
func (s *Snapshot) ReadAt(p []byte, offset int64) (n int, err error) {
	for _, part := range s.parts {
		if offset < part.Size() {
			read, err := part.ReadAt(p[n:], offset)
			if n += read; n == len(p) {
				return n, nil
			} else if offset += int64(read); offset < part.Size() {
				return n, err
			}
		}
		offset -= part.Size()
	}
	return n, io.EOF
}

// Close releases the files.
func (s *Snapshot) Close() {
	for _, file := range s.files {
		file.Close()
	}
}
