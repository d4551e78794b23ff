//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
)

// clearTemporary frees the temporary name of an entry.
func (f *folder) clearTemporary(name string) error {
	temporary := host.TemporaryName(name)
	stat, err := f.lstat(temporary)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var flags int
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		flags = unix.AT_REMOVEDIR
	}
	if err := unix.Unlinkat(f.fd(), temporary, flags); err != nil {
		return fmt.Errorf("cannot remove %s: %w", filepath.Join(f.path, temporary), err)
	}
	return nil
}

func (m *machine) RemoveLeftover(path string) error {
	dir, err := m.openExistingParent(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.clearTemporary(filepath.Base(path))
}

// stagedFile has no name until Commit, where the file system allows that. So a crash leaves nothing of it.
type stagedFile struct {
	dir  *folder
	name string
	file *os.File
	// isNamed says that it is in the folder, under its temporary name.
	isNamed bool
}

func (m *machine) Stage(path string, content io.Reader, access host.Access) (host.StagedFile, error) {
	defer fault.Around("stage", path)()
	dir, err := m.openParent(path, func(parent *folder, name string) error { return m.makeFolder(parent, name, access.Owner) })
	if err != nil {
		return nil, err
	}
	s := &stagedFile{dir: dir, name: filepath.Base(path)}
	if err = s.create(); err == nil {
		err = m.fill(s, content, access)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *stagedFile) path() string { return filepath.Join(s.dir.path, s.name) }

func (s *stagedFile) create() error {
	err := s.open(".", unix.O_TMPFILE)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return s.createNamed()
	}
	return err
}

func (s *stagedFile) createNamed() error {
	if err := s.dir.clearTemporary(s.name); err != nil {
		return err
	}
	err := s.open(host.TemporaryName(s.name), unix.O_CREAT|unix.O_EXCL)
	s.isNamed = err == nil
	return err
}

func (s *stagedFile) open(name string, flags int) error {
	fd, err := unix.Openat(s.dir.fd(), name, unix.O_WRONLY|unix.O_CLOEXEC|flags, 0o600)
	if err == nil {
		s.file = os.NewFile(uintptr(fd), s.path())
	}
	return err
}

// fill settles who may read the file before it holds anything. Its set-id bits come once it is whole.
func (m *machine) fill(s *stagedFile, content io.Reader, access host.Access) error {
	// An access list that the folder has handed down would let in users whom the mode does not.
	err := unix.Fremovexattr(int(s.file.Fd()), "system.posix_acl_access")
	if err != nil && !isNoAttribute(err) {
		return err
	}
	if err := grant(s.file, host.Access{Owner: access.Owner, Mode: access.Mode & 0o777}); err != nil {
		return err
	}
	if err := m.labelFile(s); err != nil {
		return err
	}
	if _, err := io.Copy(s.file, content); err != nil {
		return err
	}
	if err := grant(s.file, access); err != nil {
		return err
	}
	return s.file.Sync()
}

// grant looks at the result, since a file system without owners or modes may pretend to have taken them.
func grant(file *os.File, access host.Access) error {
	refused := errors.Join(file.Chown(int(access.Owner.UID), int(access.Owner.GID)), unix.Fchmod(int(file.Fd()), access.Mode))
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return err
	}
	switch got := accessIn(stat); {
	case got == access:
		return nil
	case failure.DiskAdvice(refused) != "":
		return refused
	default:
		return failure.New(failure.WriteFailed, "Ask for an owner and a mode that this file system allows.",
			"it would have owner %d:%d and mode %04o, as others cannot be set there", got.Owner.UID, got.Owner.GID, got.Mode)
	}
}

func (s *stagedFile) Commit() error {
	if !s.isNamed {
		if err := s.link(); err != nil {
			return err
		}
	}
	if err := s.file.Close(); err != nil { // a program cannot be started while it is open for writing
		return err
	}
	fault.At("before", "replace", s.path())
	switch err := unix.Renameat(s.dir.fd(), host.TemporaryName(s.name), s.dir.fd(), s.name); {
	case errors.Is(err, unix.EBUSY):
		return failure.New(failure.WriteFailed, "Write the file that is mounted there, or change this one in place with a run step.",
			"it is a mount point, which cannot be replaced")
	case errors.Is(err, unix.EPERM):
		return failure.New(failure.WriteFailed, "If `lsattr` shows that it is immutable, lift that with `chattr -i`.", "%v", err)
	case err != nil:
		return err
	}
	s.isNamed = false
	fault.At("after", "replace", s.path())
	return s.dir.Sync()
}

// link gives the file its temporary name, since only a rename can replace another.
func (s *stagedFile) link() error {
	if err := s.dir.clearTemporary(s.name); err != nil {
		return err
	}
	defer fault.Around("link", s.path())()
	self := "/proc/self/fd/" + strconv.Itoa(int(s.file.Fd()))
	if err := unix.Linkat(unix.AT_FDCWD, self, s.dir.fd(), host.TemporaryName(s.name), unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	s.isNamed = true
	return s.file.Sync() // a file system need not have kept what had no name
}

func (s *stagedFile) Close() {
	if s.isNamed {
		_ = s.dir.clearTemporary(s.name) // the next try does it again
	}
	s.file.Close()
	s.dir.Close()
}

// makeFolder makes a folder for a file of this owner. It is root's, unless it is in one of the owner's, such as their home.
// It gets its name last, or a crash could leave it with the umask's mode for good.
func (m *machine) makeFolder(parent *folder, name string, owner host.Owner) error {
	path, temporary := filepath.Join(parent.path, name), host.TemporaryName(name)
	defer fault.Around("mkdir", path)()
	if err := parent.clearTemporary(name); err != nil {
		return err
	}
	if err := unix.Mkdirat(parent.fd(), temporary, 0o700); err != nil {
		return err
	}
	defer parent.clearTemporary(name) //nolint:errcheck // the next try does it again
	made, err := parent.enter(temporary)
	if err != nil {
		return err
	}
	defer made.Close()
	if _, err := made.Readdirnames(1); !errors.Is(err, io.EOF) { // so that nobody is given a folder which they have put in its place
		return fmt.Errorf("another program has tampered with the new folder %s", path)
	}

	access := host.Access{Owner: host.Owner{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}, Mode: 0o755}
	if parent.stat.Uid == owner.UID && !isRoots(parent.stat) {
		access.Owner = accessIn(parent.stat).Owner
	}
	// A file system that has its own idea of owners and modes is judged by what it does to the file.
	if err := grant(made.File, access); err != nil && !failure.Has(err, failure.WriteFailed) {
		return err
	}
	if err := m.labelAsNew(made.File, path, "dir"); err != nil {
		return err
	}
	if err := made.Sync(); err != nil {
		return err
	}
	err = unix.Renameat(parent.fd(), temporary, parent.fd(), name)
	if err != nil && !errors.Is(err, fs.ErrExist) { // another program may have made it meanwhile
		return err
	}
	return parent.Sync()
}
