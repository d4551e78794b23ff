package archive

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

func (t *tree) makeHardLink(name, target string) error {
	old, err := localName(target)
	if err != nil {
		return fmt.Errorf("it links to %.200q, outside the folder", target)
	}
	if to, isSymlink := t.links[old]; isSymlink {
		return t.noteSymlink(name, to) // to be judged from its new place
	}
	if t.folder.placed[old] != regular {
		return fmt.Errorf("it links to %.200q, which is not an earlier file", target)
	}
	if old == name {
		return nil // how tar records a file that it was given twice
	}
	delete(t.links, name)
	if err := t.folder.makeWay(name); err != nil {
		return err
	}
	if err := t.folder.Root.Link(old, name); err != nil {
		return err
	}
	t.folder.note(name, regular)
	return nil
}

func (t *tree) noteSymlink(name, target string) error {
	if !isUsablePath(target) {
		return errors.New("its target is empty, too long or holds a NUL")
	}
	t.links[name] = target
	return nil
}

func (t *tree) makeSymlinks() error {
	for _, name := range slices.Sorted(maps.Keys(t.links)) {
		target := t.links[name]
		if !t.staysInside(name, target) {
			return fmt.Errorf("entry %.200q: it links to %.200q, which may lead outside the folder", name, target)
		}
		if err := t.folder.makeWay(name); err != nil {
			return err
		}
		if err := t.folder.Root.Symlink(target, name); err != nil {
			return err
		}
		t.folder.note(name, symlink)
		if err := t.folder.own(name); err != nil {
			return err
		}
	}
	return nil
}

// staysInside follows a link's target. It may go down through anything, since other links pass this
// same test, but up only from a real folder: the parent of a link is not where its name suggests.
func (t *tree) staysInside(name, target string) bool {
	if path.IsAbs(target) {
		return false
	}
	at, beyond := path.Dir(name), false // beyond is below something that is not a real folder
	for segment := range strings.SplitSeq(target, "/") {
		_, isDir := t.dirs[at]
		if segment == ".." && (beyond || !isDir) {
			return false
		}
		if beyond = beyond || !isDir && at != "."; !beyond {
			at = path.Join(at, segment)
		}
	}
	return true
}
