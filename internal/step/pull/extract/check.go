package extract

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/failure"
)

// Check returns a *failure.Error if something on the host is in the way of a selection, or if two
// of them lead to one place. It writes nothing.
func Check(selections []*Selection) error { return claims{}.addAll(selections) }

// claims are the places that will be written, by their paths without links.
type claims map[string]claim

type claim struct {
	path   string // as the settings spell it
	folder bool
}

func (c claims) addAll(selections []*Selection) error {
	for _, s := range selections {
		dir, base := s.place()
		resolved, err := c.addFolder(dir)
		if err != nil {
			return err
		}
		for _, item := range s.items {
			shown, actual := filepath.Join(dir, base, item.name), filepath.Join(resolved, base, item.name)
			if err := c.take(actual, claim{shown, item.mode.IsDir()}); err != nil {
				return err
			}
			if err := item.fits(actual, shown); err != nil {
				return err
			}
		}
	}
	return nil
}

// addFolder claims a folder that the settings name, and those above it. It returns where the host's links lead.
func (c claims) addFolder(dir string) (string, error) {
	parent := filepath.Dir(dir)
	if parent == dir {
		return dir, nil
	}
	resolved, err := c.addFolder(parent)
	if err != nil {
		return "", err
	}
	resolved = filepath.Join(resolved, filepath.Base(dir))
	switch _, err = os.Lstat(resolved); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return "", err
	case !leadsToFolder(resolved):
		return "", inTheWay(dir, "is not a folder on the host")
	default:
		if resolved, err = filepath.EvalSymlinks(resolved); err != nil {
			return "", err
		}
	}
	return resolved, c.take(resolved, claim{dir, true})
}

func (c claims) take(actual string, wanted claim) error {
	if other, taken := c[hostKey(actual)]; taken && (!other.folder || !wanted.folder) {
		return failure.New(failure.ExtractFailed, "Give each a destination of its own.",
			"%s and %s are one place on the host, and the step writes both", other.path, wanted.path)
	}
	c[hostKey(actual)] = wanted
	return nil
}

// fits reports why the item may not take the place of what the host has.
func (i item) fits(actual, shown string) error {
	old, err := os.Lstat(actual)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case i.mode.IsDir() && i.name == ".": // addFolder has judged it, and it may be a junction
	case i.mode.IsDir() && !old.IsDir():
		return inTheWay(shown, "is a folder in the image, and a file or a link on the host")
	case i.mode.IsRegular() && i.name == "." && leadsToFolder(actual):
		return failure.New(failure.ExtractFailed, "End the destination with / to put the file in that folder.",
			"%s is a folder on the host, or a link to one, and a file in the image", shown)
	case !i.mode.IsDir() && old.IsDir():
		return inTheWay(shown, "is a folder on the host, and not in the image")
	case i.mode.IsRegular() && leadsToFolder(actual):
		return inTheWay(shown, "is a link to a folder on the host, and a file in the image")
	}
	return nil
}

func leadsToFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func inTheWay(path, why string) error {
	return failure.New(failure.ExtractFailed, "Remove "+path+" if nothing needs it, or choose another destination.", "%s %s", path, why)
}
