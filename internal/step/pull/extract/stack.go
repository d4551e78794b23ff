package extract

import (
	"archive/tar"
	"context"
	"path"
	"strings"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	// maxStackings is how often a part of the image is stacked before all of it is. Each reads every layer's list,
	// and follows the links that lead out of the part one step further.
	maxStackings = 32
)

// node is what a path holds. A hard link has its target's entry.
type node struct {
	entry
	name     string           // as its folder spells it
	children map[string]*node // by their keys
}

func newFolder(name string) *node {
	return &node{entry: entry{Type: tar.TypeDir, Mode: 0o755}, name: name, children: map[string]*node{}}
}

// scope is the part of a folder that has been looked at. Only that is held in memory.
type scope struct {
	whole    bool
	children map[string]*scope
}

// reach returns how many of a path's segments are in the scope.
func (s *scope) reach(parts []string) int {
	for i := 0; i < len(parts) && !s.whole; i++ {
		if s = s.children[parts[i]]; s == nil {
			return i
		}
	}
	return len(parts)
}

// look returns what a path holds, or nil. It widens the scope to that path, and with whole to all below it.
// If the scope had to grow, the image is stale, and no answer can be relied on until it is stacked again.
func (im *Image) look(name string, whole bool) *node {
	s := im.scope
	for _, part := range segments(im.layout.key(name)) {
		if s.whole {
			break
		}
		if s.children[part] == nil {
			s.children[part] = &scope{children: map[string]*scope{}}
			im.stale = true
		}
		s = s.children[part]
	}
	if whole && !s.whole {
		s.whole = true
		im.stale = true
	}
	return im.find(name)
}

func (im *Image) find(name string) *node {
	n := im.root
	for _, part := range segments(im.layout.key(name)) {
		if n = n.children[part]; n == nil {
			break
		}
	}
	return n
}

// stack applies the layers, as far as they are in scope. It follows no symbolic link.
func (im *Image) stack(ctx context.Context) error {
	im.stackings++
	im.scope.whole = im.scope.whole || im.stackings > maxStackings
	im.root = newFolder("")
	im.stale = false
	for layer := range im.layers {
		// Whiteouts come first wherever they stand, since they hide only what lower layers hold.
		for _, apply := range []func(entry){im.hide, im.put} {
			if err := im.entries(ctx, layer, apply); err != nil {
				im.stale = true
				return err
			}
		}
	}
	return nil
}

// hide applies a whiteout, and passes over any other entry.
func (im *Image) hide(e entry) {
	dir, base := path.Split(e.Path)
	hidden, isWhiteout := strings.CutPrefix(base, whiteoutPrefix)
	if !isWhiteout {
		return
	}
	switch folder := im.find(dir); {
	case folder == nil:
	case base == opaqueMarker:
		clear(folder.children)
	default:
		delete(folder.children, im.layout.key(hidden))
	}
}

// put adds an entry. As in an overlay, whatever it lies under becomes a folder, so nothing is written through a link.
func (im *Image) put(e entry) {
	name, _, isWhiteout := strings.Cut(e.Path, "/"+whiteoutPrefix)
	parts, spelt := segments(im.layout.key(name)), segments(name)
	reach := im.scope.reach(parts)
	// A hard link is a copy of what its target is now, whatever becomes of that later. A link to nothing stays a link.
	if e.Type == tar.TypeLink && reach == len(parts) {
		if target := im.look(path.Clean("/"+e.Target), false); target != nil && target.Type != tar.TypeDir {
			e = target.entry
		}
	}
	n := im.root
	for i, part := range parts[:reach] {
		isEntry := i == len(parts)-1 && !isWhiteout
		switch child := n.children[part]; {
		case isEntry && e.Type != tar.TypeDir:
			n.children[part] = &node{entry: e, name: spelt[i]}
		case child == nil || child.Type != tar.TypeDir:
			n.children[part] = newFolder(spelt[i])
		}
		if n = n.children[part]; isEntry {
			n.entry = e
		}
	}
}
