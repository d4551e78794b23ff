// Package durable writes files so that a power cut leaves the old content or the new, whole.
// It also opens, renames and deletes files that other processes may have open.
package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/afterboot/afterboot/internal/fault"
)

// WriteFile replaces path with data, which must not be empty, and returns once that is on disk.
// The mode is exact, whatever the umask; on Windows the folder decides who may read it. The folder must exist.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	defer fault.Around("write", path)()
	if err := replace(path, data, mode); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// WriteJSON is WriteFile for a record that only its owner may read.
func WriteJSON[T any](path string, record T) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return WriteFile(path, append(text, '\n'), 0o600)
}

// WriteAt makes data the end of an existing file, from offset on, and returns once that is on disk.
// If it fails, the file ends at offset.
func WriteAt(path string, data []byte, offset int64) error {
	file, err := OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > offset {
		if err := file.Truncate(offset); err != nil {
			return err
		}
	}
	if _, err = file.WriteAt(data, offset); err == nil {
		err = file.Sync()
	}
	if err != nil {
		return errors.Join(err, file.Truncate(offset))
	}
	return nil
}

// WriteNote is for a small value that changes often, and that a power cut may take.
// It writes over the earlier text, since to replace the file would cost more than the rest of a short step.
func WriteNote[T any](path string, note T) error {
	file, err := OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(note), file.Close())
}

// ReadJSON returns what WriteJSON or WriteNote has written. For a file that is missing or damaged that is the zero value.
func ReadJSON[T any](path string) T {
	var record, none T
	text, _ := ReadFile(path)
	if json.NewDecoder(bytes.NewReader(text)).Decode(&record) != nil { // it stops before the end of an earlier, longer note
		return none
	}
	return record
}

// leftoverPrefix starts the name of WriteFile's temporary file.
const leftoverPrefix = ".tmp-"

// RemoveLeftovers deletes the temporary files that crashes in WriteFile have left in a folder. Nobody may be writing there.
func RemoveLeftovers(dir string) {
	_ = KeepOnly(dir, func(name string) bool { return !strings.HasPrefix(name, leftoverPrefix) }) // the next call tries again
}

// KeepOnly deletes all else in a folder, which need not exist. It does not wait for the disk.
func KeepOnly(dir string, keep func(name string) bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if !keep(entry.Name()) {
			err = errors.Join(err, RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// Unchanged reports whether two looks have found the same file, with the same size and time. Either may be nil.
func Unchanged(now, then fs.FileInfo) bool {
	return now != nil && then != nil && sameFile(now, then) && now.Size() == then.Size() && now.ModTime().Equal(then.ModTime())
}

// Exists reports whether a path leads to anything.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Remove deletes a file, if it exists, and returns once that is on disk.
func Remove(path string) error {
	defer fault.Around("remove", path)()
	switch err := Unlink(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// MkdirAll creates a folder with exactly this mode, and missing parents that anyone may enter.
// A folder that exists is left as it is.
//
// On Windows, a mode that lets others neither read nor write makes it one for SYSTEM and administrators alone.
// If such a folder exists, it must be theirs.
func MkdirAll(dir string, mode fs.FileMode) error { return mkdirAll(dir, mode, SyncDir) }

// MkdirUnsynced is MkdirAll for a folder that a power cut may take. It does not wait for the disk.
func MkdirUnsynced(dir string, mode fs.FileMode) error {
	return mkdirAll(dir, mode, func(string) error { return nil })
}

func mkdirAll(dir string, mode fs.FileMode, sync func(dir string) error) error {
	if isFolder(dir) {
		return checkFolder(dir, mode)
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := mkdirAll(parent, 0o755, sync); err != nil {
			return err
		}
	}
	defer fault.Around("mkdir", dir)()
	if err := mkdir(dir, mode); err != nil {
		return err
	}
	return sync(parent)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// SyncDir puts a folder's list of names on disk.
func SyncDir(dir string) error { return syncDir(dir) }
