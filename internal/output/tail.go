package output

import (
	"io"
	"os"

	"github.com/afterboot/afterboot/internal/tail"
)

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
	size, _ := f.Seek(0, io.SeekEnd)
	end := make([]byte, min(size, int64(n)))
	read, _ := f.ReadAt(end, size-int64(len(end)))
	return string(end[:read])
}
