package extract

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/fault"
)

// Batch replaces files on the host together. Until Commit, all that was there stays as it was.
// The zero value is ready to use, and the caller closes it.
type Batch struct {
	claims  claims
	roots   []*os.Root
	folders []folder // those that it made, parents first
	staged  []staged
}

type folder struct {
	path string
	mode fs.FileMode
}

// staged is a file or link that waits beside its destination.
type staged struct {
	root *os.Root
	name string
	mode fs.FileMode
}

// temporary is the same for each attempt, so that what a crash leaves is replaced by the next.
func (s staged) temporary() string {
	sum := sha256.Sum256([]byte(hostKey(path.Base(s.name))))
	return path.Join(path.Dir(s.name), fmt.Sprintf(".afterboot-%x", sum[:12]))
}

func (s staged) path(name string) string { return filepath.Join(s.root.Name(), name) }

func (s staged) rename() error { return s.root.Rename(s.temporary(), s.name) }

func (s staged) commit() error {
	if hostIsWindows {
		return s.commitOnWindows()
	}
	return s.rename()
}

// Stage checks the selections of one image as Check does, writes them beside their destinations, and syncs them.
func (b *Batch) Stage(ctx context.Context, image *Image, selections []*Selection) error {
	if b.claims == nil {
		b.claims = claims{}
	}
	if err := b.claims.addAll(selections); err != nil {
		return err
	}
	wanted := map[position][]staged{}
	for _, selection := range selections {
		if err := b.prepare(selection, wanted); err != nil {
			return err
		}
	}
	last := map[int]int{} // for a layer, the index of the last entry that is wanted
	for at := range wanted {
		last[at.Layer] = max(last[at.Layer], at.Index)
	}
	for layer, index := range last {
		err := image.read(ctx, layer, func(at position, _ *tar.Header, content io.Reader) (bool, error) {
			defer delete(wanted, at)
			return at.Index < index, write(wanted[at], content)
		})
		if err != nil {
			return err
		}
	}
	if len(wanted) > 0 {
		return fmt.Errorf("%w: it has changed since it was listed", ErrDamaged)
	}
	return nil
}

// prepare makes a selection's folders and links, and adds its files to those that want some content.
func (b *Batch) prepare(s *Selection, wanted map[position][]staged) error {
	dir, base := s.place()
	mode := s.items[0].mode
	if !mode.IsDir() {
		mode = 0o755
	}
	if err := b.makeFolder(dir, mode); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	b.roots = append(b.roots, root)
	for _, item := range s.items {
		file := staged{root, path.Join(base, item.name), item.mode}
		_, err := root.Lstat(file.name)
		switch exists := err == nil; {
		case !exists && !errors.Is(err, fs.ErrNotExist):
		case !item.mode.IsDir():
			b.staged = append(b.staged, file)
			if err = root.RemoveAll(file.temporary()); err == nil && item.target != "" {
				err = root.Symlink(item.target, file.temporary())
			} else if err == nil {
				wanted[item.content] = append(wanted[item.content], file)
			}
		case !exists:
			err = b.made(file.path(file.name), item.mode, root.Mkdir(file.name, 0o700))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// makeFolder follows the host's own links, since the settings name this path.
func (b *Batch) makeFolder(dir string, mode fs.FileMode) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := b.makeFolder(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	return b.made(dir, mode, os.Mkdir(dir, 0o700))
}

// made gives a new folder its mode at once, since the next attempt after a crash would take it for the host's own.
func (b *Batch) made(dir string, mode fs.FileMode, err error) error {
	if err != nil {
		return err
	}
	b.folders = append(b.folders, folder{dir, mode})
	return os.Chmod(dir, mode|0o700)
}

// write gives all the files that share one content a hard link to it, or else a copy.
func write(files []staged, content io.Reader) (err error) {
	if len(files) == 0 {
		return nil
	}
	first := files[0]
	original, err := first.root.OpenFile(first.temporary(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", first.path(first.name), err)
	}
	defer func() { err = errors.Join(err, original.Close()) }()
	if err := copySyncing(original, content); err != nil {
		return err
	}
	for _, file := range files[1:] {
		if file.root == first.root && file.root.Link(first.temporary(), file.temporary()) == nil {
			continue
		}
		if err := write([]staged{file}, io.NewSectionReader(original, 0, math.MaxInt64)); err != nil {
			return err
		}
	}
	return errors.Join(original.Chmod(first.mode), original.Sync())
}

// copySyncing has the disk write each part while the next is unpacked, so that little is left for the last sync.
func copySyncing(file *os.File, content io.Reader) error {
	const partSize = 16 << 20
	var syncing errgroup.Group
	syncing.SetLimit(1)
	writer := bufio.NewWriterSize(struct{ io.Writer }{file}, bufferSize)
	for {
		if _, err := io.CopyN(writer, content, partSize); errors.Is(err, io.EOF) {
			return errors.Join(writer.Flush(), syncing.Wait())
		} else if err != nil {
			return errors.Join(err, syncing.Wait())
		}
		syncing.TryGo(file.Sync)
	}
}

// Commit renames everything into place. A program that is running keeps its old file.
// An error says what was replaced before it.
func (b *Batch) Commit() (err error) {
	var replaced []string
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w; %s", err, describeReplaced(replaced))
		}
	}()
	changed := map[string]bool{}
	for _, file := range b.staged {
		fault.At("before", "replace", file.path(file.name))
		if err := file.commit(); err != nil {
			return fmt.Errorf("cannot replace %s: %w", file.path(file.name), err)
		}
		fault.At("after", "replace", file.path(file.name))
		replaced = append(replaced, file.path(file.name))
		changed[file.path(path.Dir(file.name))] = true
	}
	folders := b.folders
	b.staged, b.folders = nil, nil
	for dir := range changed {
		if err := durable.SyncDir(dir); err != nil {
			return err
		}
	}
	for _, made := range slices.Backward(folders) { // a parent's mode may shut this process out
		if made.mode&0o700 == 0o700 {
			continue
		}
		if err := os.Chmod(made.path, made.mode); err != nil {
			return err
		}
	}
	return nil
}

func describeReplaced(paths []string) string {
	const most = 10
	switch {
	case len(paths) == 0:
		return "nothing was replaced"
	case len(paths) > most:
		return fmt.Sprintf("already replaced: %s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
	}
	return "already replaced: " + strings.Join(paths, ", ")
}

// Close takes back all that was staged and not committed, as far as it can.
func (b *Batch) Close() {
	for _, file := range b.staged {
		_ = file.root.Remove(file.temporary())
	}
	for _, root := range b.roots { // Windows removes no folder that is open
		root.Close()
	}
	for _, made := range slices.Backward(b.folders) {
		_ = os.Remove(made.path)
	}
}
