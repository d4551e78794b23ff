//go:build linux

// Package linux is all that Afterboot knows about Linux: paths, identity, processes, systemd and reboots.
package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/vmkey"
	"github.com/afterboot/afterboot/settings"
)

// machine implements every part of host.Machine. The interfaces say what its methods do; the comments here say how.
type machine struct {
	root string
	env  host.Env
	// systemd is its own socket, which needs no other service to be up.
	systemd, systemBus bus
	mounts             mountTable
	// changingUnits is held while a timer or the poller is set, which each list's worker does.
	changingUnits sync.Mutex
}

// New returns the machine as seen by a process with these variables.
// AFTERBOOT_ROOT, if it is among them, prefixes every host path.
func New(env host.Env) host.Machine { return newMachine(env) }

func newMachine(env host.Env) *machine {
	env = env.WithAbsolute(rootVariable)
	root := env.Get(rootVariable)
	m := &machine{root: root, env: env}
	m.systemd = bus{socket: m.Path("/run/systemd/private")}
	m.systemBus = bus{socket: m.Path("/run/dbus/system_bus_socket"), brokered: true}
	return m
}

func (*machine) OS() settings.OS { return settings.Linux }

func (m *machine) Env() host.Env { return m.env }

func (m *machine) Path(path string) string {
	if m.root == "" || within(m.root, path) {
		return path
	}
	return filepath.Join(m.root, path)
}

const stateDir = "/var/lib/afterboot"

func (m *machine) StateDir() string { return m.Path(stateDir) }

func (m *machine) RunDir() string { return m.Path("/run/afterboot") }

func (*machine) RunDirKey() (vmkey.Key, error) { return nil, nil }

func (m *machine) LogDir() string { return m.Path("/var/log/afterboot") }

func (m *machine) BootID() (string, error) {
	id, err := m.firstOf("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("cannot tell which boot this is: %w", err)
	}
	return id, nil
}

func (m *machine) VMID() (string, error) {
	id, err := m.firstOf("/sys/class/dmi/id/product_uuid", machineIDFile)
	if err != nil {
		return "", fmt.Errorf("cannot tell which VM this is: %w", err)
	}
	return canonicalUUID(id), nil
}

// canonicalUUID hides how a kernel spells the DMI UUID. Kernels differ in its case and in the byte
// order of its first three fields, and a step that upgrades the kernel must not look like a new VM.
func canonicalUUID(id string) string {
	id = strings.ToLower(id)
	if len(id) != 36 {
		return id
	}
	swapped := id[6:8] + id[4:6] + id[2:4] + id[0:2] + "-" + id[11:13] + id[9:11] + "-" + id[16:18] + id[14:16] + id[18:]
	return min(id, swapped)
}

func (m *machine) Uptime() time.Duration {
	text, _ := m.firstOf("/proc/uptime")
	first, _, _ := strings.Cut(text, " ")
	seconds, _ := strconv.ParseFloat(first, 64)
	return time.Duration(seconds * float64(time.Second))
}

// firstOf reads the first of these files that has content: under the root, else at its real path.
func (m *machine) firstOf(paths ...string) (string, error) {
	for _, root := range []string{m.root, ""} {
		for _, path := range paths {
			data, err := os.ReadFile(root + path)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", err
			}
			if text := strings.TrimSpace(string(data)); text != "" {
				return text, nil
			}
		}
	}
	return "", fmt.Errorf("nothing in %s", strings.Join(paths, " or "))
}

func (m *machine) has(path string) bool { return durable.Exists(m.Path(path)) }

// within reports whether path is dir or lies below it.
func within(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

func (*machine) Authorities() (bundle string, folders []string) {
	folders = []string{"/etc/ssl/certs", "/etc/pki/tls/certs"}
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if durable.Exists(path) {
			return path, folders
		}
	}
	return "", folders
}

func (*machine) Words() host.Words {
	return host.Words{
		ServiceManager:      "systemd",
		ShowServiceLog:      "journalctl -u afterboot",
		ShowKubelet:         "systemctl status kubelet",
		LastingPlace:        "under /etc, /opt or /root with mode 600",
		Administrator:       "root",
		BecomeAdministrator: "root; try it with sudo",
		AsAdministrator:     "sudo ",
		Deprovision:         "waagent -deprovision",
	}
}
