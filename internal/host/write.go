package host

import (
	"crypto/sha256"
	"fmt"
	"io"
)

// WriteRootVariable takes the place of AFTERBOOT_ROOT for the files of write steps.
const WriteRootVariable = "AFTERBOOT_WRITE_ROOT"

// Writes reads and replaces files at paths that other users may be able to tamper with. It follows no link at
// the end of a path, and none on the way that they could have planted. An error may be a failure with advice.
type Writes interface {
	// LookupOwner finds a user and a group, by name or number. No user means this process's own, and no group the user's.
	LookupOwner(user, group string) (Owner, error)
	// Inspect says what is at a path. It fails if that is nothing which a file may replace.
	Inspect(path string) (Target, error)
	// Stage makes any missing folders, and puts a file on the disk that can take the place of what is at a path.
	// At no moment does it allow more than access does. The caller closes it.
	Stage(path string, content io.Reader, access Access) (StagedFile, error)
	// RemoveLeftover deletes what Target.HasLeftover tells of.
	RemoveLeftover(path string) error
}

// Owner is who a file belongs to.
type Owner struct{ UID, GID uint32 }

// Access says who may do what with a file.
type Access struct {
	Owner Owner
	// Mode has the bits that are written as four octal digits. A system without modes goes by IsPrivate.
	Mode uint32
}

// IsPrivate reports whether only the owner may do anything.
func (a Access) IsPrivate() bool { return a.Mode&0o077 == 0 }

// Target is what has been found at a path.
type Target struct {
	Type TargetType
	// Content, Size and CompareAccess are those of a PlainFile. The caller closes Content.
	Content io.ReadCloser
	Size    int64
	// CompareAccess returns a clause for each way in which the file differs, as in "has mode 0644, not 0600".
	CompareAccess func(want Access) []string
	// HasLeftover says that a crash has left a staged file beside it.
	HasLeftover bool
}

// TargetType is the sort of thing that a file may replace.
type TargetType int

// The types.
const (
	Missing TargetType = iota
	PlainFile
	SymbolicLink
	HardLink // only where another user could have made it
)

// StagedFile is whole and on the disk, but not yet in its place.
type StagedFile interface {
	// Commit puts it there at one stroke, and returns once that is on disk.
	Commit() error
	// Close discards it, unless it has been committed.
	Close()
}

// TemporaryName is that of a staged file. It is the same at each try, so that the next clears what a crash has left.
// Programs that read all of a folder pass over it: some for the dot, and some for the tilde.
func TemporaryName(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf(".afterboot-%x~", sum[:12])
}
