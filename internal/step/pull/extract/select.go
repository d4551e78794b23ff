package extract

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/archive"
)

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// ErrAbsent marks a path that is neither a file nor a folder in the image.
var ErrAbsent = errors.New("the image has no such file or folder")

// Selection is one file or folder of an image, and where it goes.
type Selection struct {
	// LeftOut lists what a folder holds that cannot be copied, each with the reason.
	LeftOut []string

	image *Image
	base  string // the path in the image, without links
	to    string
	items []item // a folder comes before what it holds
}

// place returns the folder that the items go in, and what their names start from.
func (s *Selection) place() (dir, base string) {
	if s.items[0].mode.IsDir() {
		return s.to, "."
	}
	return filepath.Dir(s.to), filepath.Base(s.to)
}

// Folder returns the one on the host that it writes to.
func (s *Selection) Folder() string {
	dir, _ := s.place()
	return dir
}

// item is one thing to make on the host.
type item struct {
	name    string // below the destination, which is "."
	mode    fs.FileMode
	content position // of a file
	target  string   // of a symbolic link
}

// Select works out what copying a path in the image to a path on the host comes to. It writes nothing.
// A file goes into a destination that ends in a slash, under the name that it was asked for by.
//
// Symbolic links are followed within the image. In a folder, a link to something else in that
// folder stays a link, made relative, and a link to a file elsewhere in the image becomes a copy.
// On Windows every link to a file does.
func (im *Image) Select(ctx context.Context, from, to string) (*Selection, error) {
	s := &Selection{image: im, to: filepath.Clean(to)}
	base, n := im.resolve(from)
	s.base = base
	switch {
	case n != nil && n.Type == tar.TypeDir:
		s.add(".", im.look(base, true))
	case n != nil && isFile(n):
		s.add(".", n)
		if strings.HasSuffix(to, "/") {
			s.to = filepath.Join(to, path.Base(from))
		}
	}
	if im.stale {
		if err := im.stack(ctx); err != nil {
			return nil, err
		}
		return im.Select(ctx, from, to)
	}
	if len(s.items) == 0 {
		return nil, ErrAbsent
	}
	return s, nil
}

func isFile(n *node) bool {
	return n.Type == tar.TypeReg || n.Type == tar.TypeCont || n.Type == tar.TypeGNUSparse
}

func (s *Selection) add(name string, n *node) {
	switch {
	case isFile(n):
		s.items = append(s.items, item{name: name, mode: n.Mode, content: n.At})
	case n.Type == tar.TypeSymlink:
		s.addLink(name)
	case n.Type == tar.TypeDir:
		s.items = append(s.items, item{name: name, mode: n.Mode | fs.ModeDir})
		for _, key := range slices.Sorted(maps.Keys(n.children)) {
			if child := n.children[key]; archive.CheckName(child.name) == nil {
				s.add(path.Join(name, child.name), child)
			} else {
				s.leaveOut(path.Join(name, child.name), "a name that no file can have on Windows")
			}
		}
	default:
		s.leaveOut(name, "a device, a pipe or a hard link to nothing")
	}
}

func (s *Selection) addLink(name string) {
	link := path.Join(s.base, name)
	target, n := s.image.resolve(link)
	inside := strings.HasPrefix(target+"/", strings.TrimSuffix(s.base, "/")+"/")
	switch {
	case n == nil:
		s.leaveOut(name, "a link to nothing in the image")
	case inside && hostIsWindows && n.Type == tar.TypeDir:
		s.leaveOut(name, "a link to a folder, which is not made on Windows")
	case inside && !hostIsWindows:
		// It goes up and down through real folders only, so it cannot lead out on the host either.
		relative, _ := filepath.Rel(path.Dir(link), target) // both are absolute
		s.items = append(s.items, item{name: name, mode: fs.ModeSymlink, target: relative})
	case n.Type == tar.TypeDir:
		s.leaveOut(name, "a link to a folder outside the one that is extracted")
	default:
		s.add(name, n)
	}
}

func (s *Selection) leaveOut(name, what string) {
	s.LeftOut = append(s.LeftOut, fmt.Sprintf("%q, %s", path.Join(s.base, name), what))
}

// resolve follows a path as a process in the image would. The node is nil if it leads nowhere.
func (im *Image) resolve(name string) (resolved string, n *node) {
	resolved = "/"
	for rest, links := append([]string{"."}, segments(name)...), 0; len(rest) > 0; {
		if n != nil && n.Type != tar.TypeDir {
			return "", nil
		}
		resolved, rest = path.Join(resolved, rest[0]), rest[1:]
		if n = im.look(resolved, false); n == nil {
			return "", nil
		}
		if n.Type != tar.TypeSymlink {
			continue
		}
		if links++; links > maxLinks || n.Target == "" {
			return "", nil
		}
		if resolved = path.Dir(resolved); path.IsAbs(n.Target) {
			resolved = "/"
		}
		rest, n = slices.Concat([]string{"."}, segments(n.Target), rest), nil
	}
	return resolved, n
}
