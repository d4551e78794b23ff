// Package host declares what Afterboot needs of the system that it runs on, as small interfaces
// and the plain values that they pass. A package below it implements them for one system.
package host

import (
	"crypto"
	"time"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/vmkey"
	"github.com/afterboot/afterboot/settings"
)

// Machine is the computer that Afterboot runs on. A package takes only the parts that it needs.
type Machine interface {
	Places
	Identity
	Processes
	Files
	Writes
	Disks
	Service
	Power
	Provisioning
	Packages
	Carriers
	Network
	Keys
	Kubelet
	KubeletSetup
	Runtimes
	// OS names the system, for checking settings against it.
	OS() settings.OS
	// Words supplies the parts of messages that differ between systems.
	Words() Words
}

// Places says where things are.
type Places interface {
	// Env returns this process's variables.
	Env() Env
	// Path returns where an absolute path of the machine is, given AFTERBOOT_ROOT.
	Path(path string) string
	// StateDir is the folder that outlasts reboots and upgrades.
	StateDir() string
	// RunDir is the folder that ends with the boot.
	RunDir() string
	// RunDirKey returns a key that is on no disk and ends with the boot, for a system whose RunDir is always on a disk.
	// On any other it is nil.
	RunDirKey() (vmkey.Key, error)
	// LogDir takes the runner's log when no guest agent names a folder for it.
	LogDir() string
	// Lasts reports whether a file is in a folder that neither a reboot nor a carrier clears.
	Lasts(file string) bool
}

// Identity tells this machine from its backups and from images of it.
type Identity interface {
	// VMID differs between VMs, even those made from one image.
	VMID() (string, error)
	// NoteInstallation marks the guest agent's folder, and describes this installation in the file note.
	// If either fails, an image looks like a backup, which is the safe mistake.
	NoteInstallation(note string)
	// MadeFromImage reports whether this installation has been deprovisioned since the note was written.
	// Without a note, it goes by whether the installation is younger than the state.
	MadeFromImage(note string, stateBegan time.Time) bool
	// UnmarkAgentFolder takes the mark away.
	UnmarkAgentFolder() error
	// System returns those of the operating system's facts that exist.
	System() fact.Values
}

// Network is the machine's own configuration for reaching servers.
type Network interface {
	// AgentProxy returns the URL of the guest agent's proxy. It is "" if there is none, or if env names a proxy.
	// Direct has the hosts that are not behind it, as NO_PROXY has them.
	AgentProxy(env Env) (proxy, direct string)
	// Authorities says where the system keeps its certificate authorities now, in PEM:
	// the file that has them all, or "" if there is none, and the folders that may hold more. Windows has neither, but a store.
	Authorities() (bundle string, folders []string)
}

// Keys has the private keys that the guest agent has been given.
type Keys interface {
	// Key returns the key of a certificate, or a failure that is fit to show.
	// CertDir is the agent's folder, for a system that keeps keys in files.
	Key(certDir, thumbprint string) (crypto.Decrypter, error)
	// AgentCertificates returns those that stay until the machine is deprovisioned: Azure's own first, and the newest first.
	// Not each of them need have a key.
	AgentCertificates() (certDir string, thumbprints []string)
}

// Words are names and commands that a message tells a person about.
type Words struct {
	// ServiceManager is the name of what starts the runner at boot.
	ServiceManager string
	// ShowServiceLog is the command that shows what the runner's service printed.
	ShowServiceLog string
	// ShowKubelet is the command that shows the state of the kubelet's service.
	ShowKubelet string
	// LastingPlace ends the sentence "Keep the file ...", for a file that is private and lasts.
	LastingPlace string
	// Administrator is who has all rights, and BecomeAdministrator ends the sentence "This command needs ...".
	Administrator, BecomeAdministrator string
	// AsAdministrator is what goes before a command to give it all rights, with a space at its end, or "".
	AsAdministrator string
	// Deprovision is the command that prepares the machine for being captured as an image.
	Deprovision string
}
