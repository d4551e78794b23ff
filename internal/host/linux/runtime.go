//go:build linux

package linux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

// runtimePathVariable names the only folders in which to look for a runtime's program, in place of PATH.
const runtimePathVariable = "AFTERBOOT_RUNTIME_PATH"

// runtimeCommands are each runtime's program, and its arguments for asking whether it is up and for loading an image.
var runtimeCommands = map[settings.Runtime]struct {
	program     string
	probe, load []string
}{
	// Without the platform, ctr also wants those of an index that this machine could run, such as 386.
	settings.Containerd: {"ctr", []string{"--connect-timeout", "2s", "version"}, []string{"-n", "k8s.io", "images", "import", "--platform", "linux/" + runtime.GOARCH, "-"}},
	settings.Docker:     {"docker", []string{"version"}, []string{"load"}},
	settings.Podman:     {"podman", []string{"version"}, []string{"load"}},
}

// containerRuntime is a host.Runtime, driven through its own program.
type containerRuntime struct {
	kind    settings.Runtime
	program string
	env     host.Env
}

// FindRuntime returns the runtime of a kind. Without one it returns the first that is installed of
// those that a kubelet uses, if this is a node or node says that it will be; and otherwise
// Docker comes first, since that brings a containerd whose images it does not show.
func (m *machine) FindRuntime(kind settings.Runtime, node bool, env host.Env) (host.Runtime, error) {
	env = withStandardPath(env)
	search := env.With("PATH", cmp.Or(env.Get(runtimePathVariable), env.Get("PATH")))
	kinds := []settings.Runtime{settings.Docker, settings.Containerd, settings.Podman}
	if _, found := lookPath(search, "kubelet"); node || found || m.has("/etc/kubernetes") || m.has("/var/lib/kubelet") {
		kinds = []settings.Runtime{settings.Containerd, settings.Docker, settings.Podman}
	}
	missing := errors.New("none of ctr, docker and podman is installed")
	if kind != "" {
		kinds, missing = []settings.Runtime{kind}, fmt.Errorf("%s is not installed", runtimeCommands[kind].program)
	}
	for _, kind := range kinds {
		if program, found := lookPath(search, runtimeCommands[kind].program); found {
			return containerRuntime{kind: kind, program: program, env: env}, nil
		}
	}
	return nil, missing
}

func (r containerRuntime) Kind() settings.Runtime { return r.kind }

func (r containerRuntime) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	var stderr strings.Builder
	cmd := r.command(ctx, runtimeCommands[r.kind].probe)
	cmd.Stderr = &stderr
	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	said := strings.TrimSpace(stderr.String())
	return fmt.Errorf("%.300s", cmp.Or(strings.TrimRight(said[strings.LastIndex(said, "\n")+1:], "."), err.Error()))
}

func (r containerRuntime) Load(ctx context.Context, output io.Writer, write func(io.Writer) error) error {
	defer fault.Around("load", string(r.kind))()
	cmd := r.command(ctx, runtimeCommands[r.kind].load)
	cmd.Stdout, cmd.Stderr = output, output
	// It dies with this process, or after a crash it would race with the next attempt. The kernel goes by the thread that starts it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	written := make(chan error, 1)
	go func() {
		defer stdin.Close()
		written <- write(stdin)
	}()
	// A runtime that stops reading has its own reasons, which its exit status gives.
	exit, err := cmd.Wait(), <-written
	if err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, os.ErrClosed) {
		return err
	}
	if errors.Is(exit, exec.ErrWaitDelay) {
		return nil
	}
	return exit
}

func (r containerRuntime) command(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.program, args...)
	cmd.Env, cmd.WaitDelay = r.env, time.Second
	return cmd
}
