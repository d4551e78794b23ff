//go:build windows

// Package windows is all that Afterboot knows about Windows: paths, identity, job objects, the service and reboots.
package windows

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

const rootVariable = "AFTERBOOT_ROOT"

// machine implements every part of host.Machine. The interfaces say what its methods do; the comments here say how.
type machine struct {
	root string
	env  host.Env
	// bootID asks the registry once.
	bootID func() (string, error)
}

// New returns the machine as seen by a process with these variables.
// AFTERBOOT_ROOT, if it is among them, is a folder that takes the place of every drive.
func New(env host.Env) host.Machine { return newMachine(env) }

func newMachine(env host.Env) *machine {
	env = env.WithAbsolute(rootVariable)
	root := env.Get(rootVariable)
	return &machine{root: root, env: env, bootID: sync.OnceValues(readBootID)}
}

func (*machine) OS() settings.OS { return settings.Windows }

func (m *machine) Env() host.Env { return m.env }

// Path puts C:\k\config at ROOT\C\k\config.
func (m *machine) Path(path string) string {
	if m.root == "" || within(m.root, path) {
		return path
	}
	return filepath.Join(m.root, strings.Replace(path, ":", "", 1))
}

// The system's folders, as the machine knows them: see Path. Every Windows process has these variables.
func programData() string  { return cmp.Or(os.Getenv("ProgramData"), `C:\ProgramData`) }
func programFiles() string { return cmp.Or(os.Getenv("ProgramFiles"), `C:\Program Files`) }
func systemRoot() string   { return cmp.Or(os.Getenv("SystemRoot"), `C:\Windows`) }

func (m *machine) has(path string) bool { return durable.Exists(m.Path(path)) }

// within reports whether path is dir or lies below it.
func within(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

func (m *machine) Words() host.Words {
	return host.Words{
		ServiceManager:      "the service " + serviceName,
		ShowServiceLog:      "Get-Content " + filepath.Join(m.runDirs(), "*", serviceLogName),
		ShowKubelet:         "sc.exe query kubelet",
		LastingPlace:        "under " + programData() + " or " + programFiles() + ", where only SYSTEM and administrators can read it",
		Administrator:       "an administrator",
		BecomeAdministrator: "an administrator's rights; try it in a prompt that is run as administrator",
		Deprovision:         "sysprep /generalize /oobe /shutdown",
	}
}
