//go:build linux

package linux

import (
	"cmp"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/runtimes"
	"github.com/afterboot/afterboot/settings"
)

var containerRuntimes = []runtimes.Driver{
	{Kind: settings.Docker, Program: "docker", Probe: []string{"version"}, Load: []string{"load"}},
	{
		Kind: settings.Containerd, Program: "ctr", Probe: []string{"--connect-timeout", "2s", "version"},
		// Without the platform, ctr also wants those of an index that this machine could run, such as 386.
		Load: []string{"-n", "k8s.io", "images", "import", "--platform", "linux/" + runtime.GOARCH, "-"},
	},
	{Kind: settings.Podman, Program: "podman", Probe: []string{"version"}, Load: []string{"load"}},
}

func (m *machine) FindRuntime(kind settings.Runtime, node bool, env host.Env) (host.Runtime, error) {
	env = withStandardPath(env)
	search := env.With("PATH", cmp.Or(env.Get(runtimes.PathVariable), env.Get("PATH")))
	_, hasKubelet := lookPath(search, "kubelet")
	return runtimes.System{
		Drivers: containerRuntimes, Env: env, Start: startBoundToThread,
		IsNode: node || hasKubelet || m.has("/etc/kubernetes") || m.has("/var/lib/kubelet"),
		Look:   func(program string) (string, bool) { return lookPath(search, program) },
	}.Find(kind)
}

func (*machine) ImageVersion() string { return "" }

// startBoundToThread keeps the thread until the release, since the kernel goes by the one that starts a process.
func startBoundToThread(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	if err := cmd.Start(); err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	return runtime.UnlockOSThread, nil
}
