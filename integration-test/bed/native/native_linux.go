package native

import (
	"os"
	"syscall"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/linux"
)

// Machine returns this system's, as seen by a process with these variables.
func Machine(env host.Env) host.Machine { return linux.New(env) }

// WritePrivate writes a file that other users may not read.
func WritePrivate(path string, content []byte) error { return os.WriteFile(path, content, 0o600) }

// Umask sets this process's, and returns the one before.
func Umask(mask int) int { return syscall.Umask(mask) }
