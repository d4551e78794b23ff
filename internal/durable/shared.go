package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

// This file is for files that other processes may have open. On Windows that can keep a file from
// being opened, replaced or deleted, so each function waits a while. Elsewhere each is that of package os.

const (
	// patience is how long another process may keep a file in use.
	patience = 5 * time.Second
	// openPatience is for a denial of access to a file that is only being opened, which is most often meant.
	openPatience = 100 * time.Millisecond
)

// WhileInUse calls try again for as long as another process's use of a file is in its way, up to some seconds.
func WhileInUse(try func() error) error { return retry(try, patienceFor) }

func patienceFor(err error) time.Duration {
	if isInUse(err) {
		return patience
	}
	return 0
}

// retry goes on for as long as the latest error allows.
func retry(try func() error, limit func(error) time.Duration) error {
	began := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := try()
		if time.Since(began) >= limit(err) {
			return err
		}
		time.Sleep(pause)
	}
}

// OpenFile is os.OpenFile for a file that may be renamed or deleted while it is open.
// It takes O_APPEND, O_CREATE, O_EXCL and O_TRUNC.
func OpenFile(path string, flag int, mode fs.FileMode) (file *os.File, err error) {
	open := func() (err error) {
		file, err = openFile(path, flag, mode)
		return err
	}
	err = retry(open, func(err error) time.Duration {
		if errors.Is(err, fs.ErrPermission) {
			return min(patienceFor(err), openPatience)
		}
		return patienceFor(err)
	})
	return file, err
}

// Open is OpenFile for reading.
func Open(path string) (*os.File, error) { return OpenFile(path, os.O_RDONLY, 0) }

// ReadFile is os.ReadFile by way of Open.
func ReadFile(path string) ([]byte, error) {
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Overwrite is os.WriteFile by way of OpenFile, for a file that only its owner may read. It does not wait for the disk.
func Overwrite(path string, data []byte) error {
	file, err := OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// Rename is os.Rename. Only SyncDir makes sure that the new name is on disk.
func Rename(from, to string) error { return WhileInUse(func() error { return rename(from, to) }) }

// Unlink is os.Remove. It does not wait for the disk.
func Unlink(path string) error { return WhileInUse(func() error { return unlink(path) }) }

// RemoveAll is os.RemoveAll. It does not wait for the disk.
func RemoveAll(path string) error {
	return retry(func() error { return os.RemoveAll(path) }, func(err error) time.Duration {
		if isStillEmptying(err) {
			return patience
		}
		return patienceFor(err)
	})
}
