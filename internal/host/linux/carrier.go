//go:build linux

package linux

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/carriers"
	"github.com/afterboot/afterboot/internal/lazy"
)

// ancestor is a process that a command may descend from.
type ancestor struct {
	process
	env host.Env
}

func asAncestor(p process) ancestor { return ancestor{p, strings.Split(string(p.environ()), "\x00")} }

const (
	// cloudInitPatience is for a script that waits for cloud-init in its own way. cloud-init has
	// no limit, but a guest agent that is told to wait for it gives up after an hour.
	cloudInitPatience = 30 * time.Minute

	// The guest agent gives this to every handler, which passes it on to its script.
	handlerDirVariable = "AZURE_GUEST_AGENT_EXTENSION_PATH"
)

func (m *machine) FindCarrier(kind host.CarrierKind) (*host.Carrier, error) {
	boot, err := m.BootID()
	if err != nil {
		return nil, err
	}
	handler := outermost(ancestor.isHandler)
	cloudInit := outermost(ancestor.isCloudInit)
	switch {
	case kind != "":
	case handler != nil && handler.managesApplications():
		kind = host.Application
	case handler != nil:
		kind = host.Extension
	case (cloudInit != nil || inCloudInitUnit()) && m.CloudInitAtWork():
		kind = host.CloudInit
	default:
		return nil, nil
	}

	self, _ := inspect(os.Getpid())
	c := &host.Carrier{Kind: kind, Boot: boot, Process: self.id()}
	switch kind {
	case host.CloudInit:
		c.Name = "cloud-init"
		c.Patience = cloudInitPatience
		if cloudInit != nil {
			c.Process = cloudInit.id()
			c.HoldsUpRunner = m.hasSystemd() && m.cloudInitHoldsNetwork()
		}
	case host.Extension:
		carriers.DescribeExtension(c, handler.asHandler(), m.uploadGrace())
	case host.Application:
		describeManager(c)
	case host.Pod:
		carriers.DescribePod(c)
	}
	return c, nil
}

func (m *machine) CalledByCloudInit() bool {
	return outermost(ancestor.isCloudInit) != nil && m.CloudInitAtWork()
}

func (*machine) CalledByExtension() bool { return outermost(ancestor.isHandler) != nil }

// outermost returns the eldest ancestor of a kind, which is the last of them to end, or nil.
func outermost(isOfKind func(ancestor) bool) *ancestor {
	for _, a := range slices.Backward(ancestors()) {
		if isOfKind(a) {
			return &a
		}
	}
	return nil
}

// ancestors starts with this process.
func ancestors() (line []ancestor) {
	for p, alive := inspect(os.Getpid()); alive; p, alive = inspect(p.parent) {
		line = append(line, asAncestor(p))
	}
	return line
}

// isHandler needs more than the variable, which is also inherited by any daemon that a script has left behind.
func (a ancestor) isHandler() bool {
	dir, isSet := a.handlerDir()
	return isSet && (a.link("cwd") == dir || a.isHandlersProgram())
}

func (a ancestor) isHandlersProgram() bool {
	dir, isSet := a.handlerDir()
	return isSet && within(dir, a.link("exe"))
}

func (a ancestor) handlerDir() (dir string, isSet bool) {
	dir = a.env.Get(handlerDirVariable)
	if !filepath.IsAbs(dir) {
		return "", false
	}
	dir, err := filepath.EvalSymlinks(dir)
	return dir, err == nil
}

// link returns where one of the process's links in /proc leads, or "".
func (a ancestor) link(name string) string {
	target, _ := os.Readlink(fmt.Sprintf("/proc/%d/%s", a.pid, name))
	return target
}

func (a ancestor) isCloudInit() bool { return a.name == "cloud-init" }

// cloudInitUnit matches the units of all its stages, and the one that does their work from version 24.3 on.
var cloudInitUnit = lazy.Compile(`(?m)/cloud-(init(-local|-network|-main)?|config|final)\.service$`)

// inCloudInitUnit finds cloud-init behind a script that has been sent to the background.
func inCloudInitUnit() bool {
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	return cloudInitUnit().Match(cgroups)
}

// extensionName drops the version from the name of a handler's folder.
func (a ancestor) extensionName() string {
	name := path.Base(a.env.Get(handlerDirVariable))
	if at := strings.LastIndexByte(name, '-'); at > 0 {
		return name[:at]
	}
	return name
}

// asHandler returns nil for nil.
func (a *ancestor) asHandler() *carriers.Handler {
	if a == nil {
		return nil
	}
	settingsDir := filepath.Join(a.env.Get(handlerDirVariable), "config")
	return &carriers.Handler{Process: a.id(), Age: a.age(), Name: a.extensionName(), SettingsDir: settingsDir, Env: a.env}
}

// uploadGrace is five turns of the guest agent's loop, each of which uploads every extension's status.
func (m *machine) uploadGrace() time.Duration {
	seconds, err := strconv.ParseUint(m.agentSetting("Extensions.GoalStatePeriod"), 10, 16)
	if err != nil {
		seconds = 6
	}
	return 5 * time.Duration(seconds) * time.Second
}

func (m *machine) ResumesAtBoot() bool { return m.hasSystemd() }

func (m *machine) Lasts(file string) bool {
	target, err := filepath.EvalSymlinks(file)
	lasting := func(path string) bool {
		return slices.ContainsFunc([]string{"/etc", "/opt", "/root"}, func(dir string) bool {
			resolved, err := filepath.EvalSymlinks(m.Path(dir))
			return within(m.Path(dir), path) || (err == nil && within(resolved, path))
		})
	}
	return err == nil && lasting(file) && lasting(target)
}

func (m *machine) Alive(id host.ProcessID) bool {
	p, alive := inspect(id.PID)
	return alive && p.born == id.Born
}
