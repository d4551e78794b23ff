//go:build windows

package windows

import (
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/runtimes"
	"github.com/afterboot/afterboot/settings"
)

var containerRuntimes = []runtimes.Driver{
	{Kind: settings.Docker, Program: "docker.exe", Probe: []string{"version"}, Load: []string{"load"}},
	{
		Kind: settings.Containerd, Program: "ctr.exe", Probe: []string{"--connect-timeout", "2s", "version"},
		// The named pipe, the snapshotter and the platform, with this build's version, are ctr's defaults as they are the kubelet's.
		Load: []string{"-n", "k8s.io", "images", "import", "-"},
	},
}

// FindRuntime also looks where the runtimes are usually installed, since a service keeps the PATH that it was started with.
func (m *machine) FindRuntime(kind settings.Runtime, node bool, env host.Env) (host.Runtime, error) {
	folders := filepath.SplitList(env.Get(runtimes.PathVariable))
	if len(folders) == 0 {
		folders = filepath.SplitList(env.Get("PATH"))
		for _, usual := range []string{"containerd", `containerd\bin`, "Docker"} {
			folders = append(folders, m.Path(filepath.Join(programFiles(), usual)))
		}
	}
	look := func(program string) (string, bool) {
		for _, folder := range folders {
			if path := filepath.Join(folder, program); filepath.IsAbs(path) && durable.Exists(path) {
				return path, true
			}
		}
		return "", false
	}
	return runtimes.System{
		Drivers: containerRuntimes, IsNode: node || m.KubeletCommand() != nil, Env: env, Look: look, Start: startBoundToProcess,
	}.Find(kind)
}

func (*machine) ImageVersion() string { return systemVersion() }

// startBoundToProcess puts the command in a job, which ends with this process's handle to it.
func startBoundToProcess(cmd *exec.Cmd) (release func(), err error) {
	job, err := newJob()
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if err := job.start(cmd); err != nil {
		job.close()
		return nil, err
	}
	return job.close, nil
}
