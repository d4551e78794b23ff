//go:build linux

package sim

import (
	_ "embed" // for kernelScript
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed kernel.sh
var kernelScript []byte

// kernelCommands need a power that the overlay keeps from scripts.
var kernelCommands = []string{"sysctl", "mount", "umount", "swapon", "swapoff", "modprobe", "iptables", "ip6tables", "nft"}

// kernelCommandsDir holds their stand-ins, and copies of the real programs. It is not on PATH.
const kernelCommandsDir = "sim/kernel"

// redirectPrograms makes the system's own paths lead to the stand-ins, on the overlay.
func (m *Machine) redirectPrograms() error {
	m.redirects = map[string]string{}
	for _, dir := range programDirs() {
		for _, name := range powerCommands {
			if err := m.redirectPowerCommand(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
		for _, name := range kernelCommands {
			if err := m.redirectKernelCommand(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// programDirs names each of the system's folders for programs once, by its path without links.
func programDirs() (dirs []string) {
	for _, dir := range []string{"/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		resolved, err := filepath.EvalSymlinks(dir)
		if err == nil && !slices.Contains(dirs, resolved) {
			dirs = append(dirs, resolved)
		}
	}
	return dirs
}

// redirectPowerCommand adds the program where this computer lacks it, since a VM has it.
func (m *Machine) redirectPowerCommand(path string) error {
	err := m.redirect(path, m.Path(commandsDir, filepath.Base(path)))
	if _, missing := os.Lstat(path); missing != nil {
		return nil //nolint:nilerr // an ordinary user cannot add to every folder, and no real program is there
	}
	return err
}

func (m *Machine) redirectKernelCommand(path string) error {
	program, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	if err != nil {
		return err
	}
	name := filepath.Base(path)
	standIn := m.Path(kernelCommandsDir, name)
	if err := writeFile(m.Path(kernelCommandsDir, "real", name), program, 0o755); err != nil {
		return err
	}
	if err := writeFile(standIn, kernelScript, 0o755); err != nil {
		return err
	}
	return m.redirect(path, standIn)
}

func (m *Machine) redirect(path, standIn string) error {
	quoted := "'" + strings.ReplaceAll(standIn, "'", `'\''`) + "'"
	script := "#!/bin/sh\nexec " + quoted + ` "$@"` + "\n"
	if err := m.overlay.PutProgram(path, []byte(script)); err != nil {
		return fmt.Errorf("cannot stand in for %s: %w", path, err)
	}
	m.redirects[path] = script
	return nil
}

// notesOnRedirects names those that are gone, as after an upgrade of systemd.
func (m *Machine) notesOnRedirects() (notes []string) {
	for path, script := range m.redirects {
		if present, _ := os.ReadFile(m.seenByScripts(path)); string(present) != script {
			notes = append(notes, "calls of "+filepath.Base(path)+" by its full path, after a script replaced it")
		}
	}
	return notes
}

// RuntimesDir holds the only ctr, docker and podman that a pull step finds on a machine, so that
// no image reaches this computer's own runtime. It is not on PATH.
const RuntimesDir = "sim/runtimes"

const runtimeScript = `#!/bin/sh
case "$*" in *version) exit 0 ;; esac
cat >/dev/null
echo "Simulated: the image was pulled and verified, but '${0##*/} $*' was not run."
echo "loading an image into ${0##*/}" >>"${0%/*}/../not-simulated"
`

func (m *Machine) writeRuntimes() (err error) {
	for _, name := range []string{"ctr", "docker", "podman"} {
		err = errors.Join(err, writeFile(m.Path(RuntimesDir, name), []byte(runtimeScript), 0o755))
	}
	return err
}
