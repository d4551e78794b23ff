package archive

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

func (t *tree) makeHardLink(name, target string) error {
	old, err := localName(target)
	if err != nil {
		return fmt.Errorf("it links to %.200q, outside the folder", target)
	}
	if to, isSymlink := t.links[old]; isSymlink {
		return t.noteSymlink(name, to)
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
	t.hardLinked[old], t.hardLinked[name] = true, true
	return nil
}

func (t *tree) noteSymlink(name, target string) error {
	if !isUsablePath(target) {
		return errors.New("its target is empty, too long or holds a NUL")
	}
	t.links[name] = target
	return nil
}

// makeSymlinks makes links that may lead anywhere, as those of a Python venv do. Nothing is written through them.
func (t *tree) makeSymlinks() error {
	for _, name := range slices.Sorted(maps.Keys(t.links)) {
		if err := t.folder.makeWay(name); err != nil {
			return err
		}
		if err := t.folder.Root.Symlink(t.links[name], name); err != nil {
			return err
		}
		t.folder.note(name, symlink)
		if err := t.folder.own(name); err != nil {
			return err
		}
	}
	return nil
}
