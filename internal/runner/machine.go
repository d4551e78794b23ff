package runner

import (
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/step/command"
	"github.com/afterboot/afterboot/settings"
)

// Machine is what this package needs of the host. See host.Machine for each method.
type Machine interface {
	command.Machine
	host.Kubelet
	host.KubeletSetup
	host.Network
	places
	power
	provisioning
	service
	installation
	FindRuntime(kind settings.Runtime, node bool, env host.Env) (host.Runtime, error)
	Lasts(file string) bool
	StaysUp() bool
}

type places interface {
	VMID() (string, error)
	Path(path string) string
	StateDir() string
	RunDir() string
	LogDir() string
}

type service interface {
	Install() error
	Uninstall() error
	StartRunner() error
	Replaced() bool
	CanRunPrograms() error
}
