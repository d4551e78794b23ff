package host

import (
	"context"
	"errors"
	"io"

	"github.com/afterboot/afterboot/settings"
)

// ErrNoServiceManager means that nothing starts services on this machine, so that none can be held.
var ErrNoServiceManager = errors.New("this machine has no service manager")

// Kubelet is the kubelet's service.
type Kubelet interface {
	// HoldKubelet keeps the kubelet from starting, in this boot and later ones, also if it is
	// not installed yet. It reports whether the kubelet is running already, and never stops it.
	// The error may be ErrNoServiceManager, or errors.ErrUnsupported.
	HoldKubelet() (running bool, err error)
	// KubeletHeld reports whether HoldKubelet is in force.
	KubeletHeld() bool
	// ReleaseKubelet undoes HoldKubelet and starts the kubelet. It reports whether there is one.
	ReleaseKubelet() (installed bool, err error)
	// RunsPods reports whether a pod that came from an API server has a process here. It asks no server.
	RunsPods() bool
}

// KubeletSetup says how the kubelet is configured. Its paths are as the machine knows them: see Places.Path.
type KubeletSetup interface {
	// KubeletCommand returns the command line of the kubelet's service, or nil if that is in any doubt.
	KubeletCommand() []string
	// Kubeconfigs returns the usual places of the kubelet's kubeconfig.
	Kubeconfigs() []string
	// CheckKubeconfig fails for one that an ordinary user could have put in its place. A kubeconfig can name a program to run.
	CheckKubeconfig(path string) error
}

// Runtimes finds container runtimes.
type Runtimes interface {
	// FindRuntime returns the runtime of a kind, or for "" the likeliest one that is installed.
	// Node says that the machine will be a Kubernetes node.
	FindRuntime(kind settings.Runtime, node bool, env Env) (Runtime, error)
	// ImageVersion returns the os.version that an image must suit, or "" on a system whose images have none.
	ImageVersion() string
}

// Runtime is a container runtime that is installed.
type Runtime interface {
	Kind() settings.Runtime
	// Probe returns why the runtime does not answer, or nil.
	Probe(ctx context.Context) error
	// Load gives the runtime the archive that write streams. What the runtime prints goes to output.
	Load(ctx context.Context, output io.Writer, write func(io.Writer) error) error
}
