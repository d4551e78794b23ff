package buildinfo

import (
	"errors"
	"os"
)

// Same compares two programs by their sizes and their first pages, where Go's linker puts a hash of all the rest.
// Their times say nothing: each carrier's download has its own, and every image has the same.
func Same(program *os.File, otherPath string) bool {
	other, err := os.Open(otherPath)
	if err != nil {
		return false
	}
	defer other.Close()
	mine, myErr := readBuild(program)
	theirs, theirErr := readBuild(other)
	return errors.Join(myErr, theirErr) == nil && mine == theirs
}

type build struct {
	size int64
	head [8192]byte
}

func readBuild(program *os.File) (b build, err error) {
	info, err := program.Stat()
	if err != nil {
		return b, err
	}
	b.size = info.Size()
	_, err = program.ReadAt(b.head[:], 0)
	return b, err
}
