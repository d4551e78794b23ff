package fetch

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/archive"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/settings"
)

// Place links, copies or extracts content that Ensure has verified from the cache into dir.
// With a nil owner the files belong to this process's user.
//
// It returns the relative name of every file, link and folder that it made, parents first, also with an error.
// A file or link replaces a file, a link or an empty folder. Anything else that is in the way is an error.
func (f *Fetcher) Place(file settings.File, digest string, dir *os.Root, owner *archive.Owner) (placed []string, err error) {
	defer fault.Around("place", file.Name)()
	cannotPlace := func(err error) error { return fmt.Errorf("cannot place %s: %w", file.Name, err) }
	cached, err := f.cache.inspect(digest)
	if err != nil {
		return nil, cannotPlace(err)
	}
	defer cached.Close()
	if cached.seal != (seal{}) && !sameContent(cached.state, cached.seal.State) {
		return nil, cannotPlace(ErrEdited)
	}

	folder := &archive.Folder{Root: dir, Owner: owner, Verbatim: f.config.Settings.KeepsFilesAsTheyAre()}
	var lent bool
	if file.Extract {
		err = folder.Extract(file.Name, cached, cached.state.Size)
	} else if lent, err = f.put(folder, file.Name, cached); err != nil {
		err = cannotPlace(err)
	}
	// What an earlier step left running may hold a link, and write while this reads.
	if !lent && !sameContent(cached.state, f.cache.stateOf(cached.Stat())) {
		err = cannotPlace(ErrEdited)
	}
	return folder.Placed(), err
}

// put places one file, and reports whether that is a link to the cache's own.
func (f *Fetcher) put(folder *archive.Folder, name string, cached *entry) (lent bool, err error) {
	if !filepath.IsLocal(name) || filepath.Clean(name) == "." {
		return false, fs.ErrInvalid
	}
	name = path.Clean(name)
	if err := archive.CheckName(name); err != nil {
		return false, err
	}
	if err := folder.MakeFolders(path.Dir(name)); err != nil {
		return false, err
	}
	mode, extensions := fs.FileMode(0o755), archive.ScriptExtensions()
	if f.config.Settings.IsLinuxCustomScript() {
		mode, extensions = 0o500, []string{".sh", ".txt", ".py", ".pl"}
	}
	var content io.Reader = cached.File
	if !folder.Verbatim {
		if content, err = archive.AsScript(cached.File, name, extensions); err != nil {
			return false, err
		}
	}
	// Another user must not own a file of the cache, and a converted script is other content.
	if folder.Owner == nil && content == io.Reader(cached.File) && cached.seal != (seal{}) && path.Base(name) == name {
		lend := func() error { return cached.lend(filepath.Join(folder.Root.Name(), name), mode) }
		if folder.Replace(name, lend) == nil {
			return true, nil
		}
	}
	return false, folder.Put(name, content, mode)
}
