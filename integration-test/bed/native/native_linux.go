package native

import (
	"os"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/linux"
)

// Machine returns this system's, as seen by a process with these variables.
func Machine(env host.Env) host.Machine { return linux.New(env) }

// WritePrivate writes a file that other users may not read.
func WritePrivate(path string, content []byte) error { return os.WriteFile(path, content, 0o600) }

// FullDevice is a file to which every write fails as on a full disk.
const FullDevice = "/dev/full"

// NotFound is in the system's words for a missing file.
const NotFound = "no such file"
