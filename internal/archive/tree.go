package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/afterboot/afterboot/settings"
)

const (
	maxPath    = 4095
	maxSegment = 255
	// maxDepth bounds the cost of one entry: each call on an os.Root opens every folder on the way.
	maxDepth = 128
)

type kind int

const (
	special kind = iota // a device, a pipe, or anything unknown
	regular
	directory
	symlink
	hardLink
	comment
)

// entry is one item of an archive, whatever its format.
type entry struct {
	kind      kind
	name      string
	target    string // of a link
	mode      fs.FileMode
	modified  time.Time
	size      uint64
	content   io.Reader
	hasNoMode bool // as in a zip from Windows
}

// tree turns entries into files. Every folder on an entry's path is a real one, and symbolic links
// are made last, so nothing is written through a link and a name's depth is its true depth.
type tree struct {
	folder *Folder
	limit  Size
	used   Size
	dirs   map[string]fs.FileMode // the mode that each gets in the end, if it is new
	links  map[string]string      // name -> target

	hardLinked map[string]bool   // files that have several names
	spellings  map[string]string // see respell

	hasExecuteBits bool
	hasModes       bool
}

func newTree(folder *Folder, limit Size) *tree {
	return &tree{
		folder: folder, limit: limit,
		dirs: map[string]fs.FileMode{}, links: map[string]string{}, hardLinked: map[string]bool{}, spellings: map[string]string{},
	}
}

func (t *tree) add(e entry) error {
	if err := t.used.Spend(t.limit, e.size, len(e.name)+len(e.target)); err != nil || e.kind == comment {
		return err
	}
	t.hasModes = t.hasModes || !e.hasNoMode
	t.hasExecuteBits = t.hasExecuteBits || e.showsExecuteBits()
	if err := t.write(e); err != nil {
		return fmt.Errorf("entry %.200q: %w", e.name, err)
	}
	return nil
}

func (t *tree) write(e entry) error {
	name, err := localName(e.name)
	if err != nil {
		return err
	}
	if name, err = t.respell(name); err != nil {
		return err
	}
	_, isDir := t.dirs[name]
	switch {
	case e.kind == special:
		return errors.New("it is a device, a pipe or another special file")
	case e.kind == directory && name == ".":
		return nil // the folder's own mode is not the archive's to set
	case e.kind != directory && (isDir || name == "."):
		return errors.New("a folder has the same name")
	}
	if err := t.makeParents(name); err != nil {
		return err
	}
	switch e.kind {
	case directory:
		delete(t.links, name)
		if err := t.makeDir(name); err != nil {
			return err
		}
		t.dirs[name] = e.mode
		return nil
	case symlink:
		return t.noteSymlink(name, e.target)
	case hardLink:
		return t.makeHardLink(name, e.target)
	default:
		delete(t.links, name)
		return t.makeFile(name, e)
	}
}

// localName returns an entry's name in its shortest form, if that lies inside the folder.
func localName(name string) (string, error) {
	clean := path.Clean(name)
	if !fs.ValidPath(strings.ToValidUTF8(clean, "?")) {
		return "", errors.New("it lies outside the folder")
	}
	if !isUsablePath(clean) {
		return "", errors.New("its name is too long or holds a NUL")
	}
	if err := CheckName(clean); err != nil {
		return "", err
	}
	if strings.Count(clean, "/") > maxDepth {
		return "", fmt.Errorf("it lies more than %d folders deep", maxDepth)
	}
	return clean, nil
}

func isUsablePath(name string) bool {
	for segment := range strings.SplitSeq(name, "/") {
		if len(segment) > maxSegment {
			return false
		}
	}
	return name != "" && len(name) <= maxPath && !strings.Contains(name, "\x00")
}

func (t *tree) makeParents(name string) error {
	parent := path.Dir(name)
	if _, made := t.dirs[parent]; made || parent == "." {
		return nil
	}
	if _, isLink := t.links[parent]; isLink {
		return fmt.Errorf("it lies under the link %.200q", parent)
	}
	if err := t.makeParents(parent); err != nil {
		return err
	}
	if err := t.used.Spend(t.limit, 0, len(parent)); err != nil {
		return err
	}
	return t.makeDir(parent)
}

// makeDir leaves a real folder that can be written to until finish sets its mode.
func (t *tree) makeDir(name string) error {
	if _, made := t.dirs[name]; made {
		return nil
	}
	t.dirs[name] = folderMode
	return t.folder.makeFolder(name)
}

func (t *tree) makeFile(name string, e entry) error {
	if err := t.folder.Put(name, e.content, e.mode); err != nil {
		return err
	}
	if err := t.folder.Root.Chtimes(name, time.Time{}, e.modified); err != nil { // make compares them
		return err
	}
	if e.hasNoMode && !onWindows {
		return t.treatAsDownload(name)
	}
	return nil
}

func (t *tree) finish() error {
	if t.used.Entries == 0 {
		return errors.New("it is empty")
	}
	if err := t.makeSymlinks(); err != nil || onWindows {
		return err
	}
	if t.hasModes && !t.hasExecuteBits {
		if err := t.supplyExecuteBits(); err != nil {
			return err
		}
	}
	// Children first, since a parent's mode may shut this process out.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(t.dirs))) {
		if t.folder.placed[name] != directory {
			continue
		}
		if err := t.folder.Root.Chmod(name, t.dirs[name]); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) makeHardLink(name, target string) error {
	old, err := localName(target)
	if err != nil {
		return fmt.Errorf("it links to %.200q, outside the folder", target)
	}
	if first, isKnown := t.spellings[settings.Windows.Fold(old)]; isKnown {
		old = first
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
	t.hardLinked[old], t.hardLinked[name] = true, true
	return t.folder.Replace(name, func() error { return t.folder.Root.Link(old, name) })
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
	names := slices.Sorted(maps.Keys(t.links))
	if onWindows {
		names = targetsFirst(names, t.links)
	}
	for _, name := range names {
		if err := t.folder.Replace(name, func() error { return t.folder.symlink(t.links[name], name) }); err != nil {
			return err
		}
		t.folder.note(name, symlink)
		if err := t.folder.own(name); err != nil {
			return err
		}
	}
	return nil
}
