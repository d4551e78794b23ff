package command

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/afterboot/afterboot/internal/durable"
)

// inventory lists what Afterboot itself has put into a step's folder, by relative name. Nothing else there is
// Afterboot's to remove. So an inventory that is lost, or was never taken, only leaves old downloads in place.
type inventory map[string]stamp

// stamp tells whether something is still as it was put there. That of a folder has only its type.
type stamp struct {
	Type     fs.FileMode `json:"type,omitempty"`
	Size     int64       `json:"size,omitempty"`
	Modified int64       `json:"modified,omitempty"` // in nanoseconds
}

func stampOf(dir *os.Root, name string) (_ stamp, found bool) {
	info, err := dir.Lstat(name)
	switch {
	case err != nil:
		return stamp{}, false
	case info.IsDir():
		return stamp{Type: fs.ModeDir}, true
	}
	return stamp{Type: info.Mode().Type(), Size: info.Size(), Modified: info.ModTime().UnixNano()}, true
}

// inventoryFile is beside the folder, and so shares its fate, but is out of its user's reach. No step's name starts with a dot.
func inventoryFile(folder string) string {
	return filepath.Join(filepath.Dir(folder), "."+filepath.Base(folder)+".placed")
}

func readInventory(folder string) inventory {
	return durable.ReadJSON[inventory](inventoryFile(folder))
}

func takeInventory(dir *os.Root, names []string) inventory {
	placed := inventory{}
	for _, name := range names {
		if now, found := stampOf(dir, name); found {
			placed[name] = now
		}
	}
	return placed
}

// untouched reports whether name is Afterboot's, and no script has changed it.
func (placed inventory) untouched(dir *os.Root, name string) bool {
	then, listed := placed[name]
	now, found := stampOf(dir, name)
	return listed && found && now == then
}

// takeOut removes all that is untouched. It returns the folders that stay because they hold something else.
func (placed inventory) takeOut(dir *os.Root) (inUse []string) {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(placed))) { // a folder comes after its content
		if !placed.untouched(dir, name) {
			continue
		}
		if dir.Remove(name) != nil && placed[name].Type.IsDir() {
			inUse = append(inUse, name)
		}
	}
	return inUse
}

// complete reports whether everything is still there, changed or not.
func (placed inventory) complete(dir *os.Root) bool {
	for name := range placed {
		if _, found := stampOf(dir, name); !found {
			return false
		}
	}
	return true
}
