//go:build linux

package linux

import (
	"encoding/json"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/settings"
)

// ancestor is this process, or one that it descends from.
type ancestor struct {
	process
	env              host.Env
	program, workDir string
}

const (
	// extensionLimit is how long Azure waits for an extension.
	extensionLimit = 90 * time.Minute
	// cloudInitPatience is for a script that waits for cloud-init in its own way. cloud-init has
	// no limit, but a guest agent that is told to wait for it gives up after an hour.
	cloudInitPatience = 30 * time.Minute

	// The guest agent gives these to every handler, which passes them on to its script.
	handlerDirVariable = "AZURE_GUEST_AGENT_EXTENSION_PATH"
	instanceVariable   = "ConfigExtensionName"
	sequenceVariable   = "ConfigSequenceNumber"
)

func (m *machine) FindCarrier(kind host.CarrierKind) (*host.Carrier, error) {
	boot, err := m.BootID()
	if err != nil {
		return nil, err
	}
	lineage, err := lineage()
	if err != nil {
		return nil, err
	}
	self := lineage[0]
	slices.Reverse(lineage) // the outermost process of a carrier is the last to end
	handler, cloudInit := slices.IndexFunc(lineage, ancestor.isHandler), slices.IndexFunc(lineage, ancestor.isCloudInit)
	if kind == "" && handler >= 0 {
		kind = host.Extension
	} else if kind == "" && (cloudInit >= 0 || inCloudInitUnit()) && m.CloudInitAtWork() {
		kind = host.CloudInit
	}

	c := &host.Carrier{Kind: kind, Boot: boot, Process: self.id()}
	switch kind {
	case host.CloudInit:
		c.Name, c.Patience = "cloud-init", cloudInitPatience
		if cloudInit >= 0 {
			c.Process = lineage[cloudInit].id()
			c.HoldsUpRunner = m.hasSystemd() && m.cloudInitHoldsNetwork()
		}
	case host.Extension:
		c.Name, c.Patience, c.Grace = "the extension", withMargin(extensionLimit), m.uploadGrace()
		if handler >= 0 {
			h := lineage[handler]
			c.Name, c.Process, c.Patience = h.extensionName(), h.id(), withMargin(h.timeLimit())-h.age()
		}
	default:
		return nil, nil
	}
	return c, nil
}

func (m *machine) CalledByCloudInit() bool {
	lineage, _ := lineage()
	return slices.ContainsFunc(lineage, ancestor.isCloudInit) && m.CloudInitAtWork()
}

func (m *machine) CalledByExtension() bool {
	lineage, _ := lineage()
	return slices.ContainsFunc(lineage, ancestor.isHandler)
}

// isHandler needs more than the variable, which is also inherited by any daemon that a script has left behind.
func (a ancestor) isHandler() bool {
	dir := a.env.Get(handlerDirVariable)
	if !filepath.IsAbs(dir) {
		return false
	}
	dir, err := filepath.EvalSymlinks(dir)
	return err == nil && (a.workDir == dir || within(dir, a.program))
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

// timeLimit is Azure's, or the timeoutInSeconds after which a managed Run Command kills its script.
func (a ancestor) timeLimit() time.Duration {
	file := a.env.Get(instanceVariable) + "." + a.env.Get(sequenceVariable) + ".settings"
	envelope, err := settings.ReadEnvelope(filepath.Join(a.env.Get(handlerDirVariable), "config", file))
	var public struct{ TimeoutInSeconds int32 }
	if err != nil || json.Unmarshal(envelope.Public, &public) != nil || public.TimeoutInSeconds <= 0 {
		return extensionLimit
	}
	return min(time.Duration(public.TimeoutInSeconds)*time.Second, extensionLimit)
}

// withMargin leaves a carrier time to end its script and report.
func withMargin(limit time.Duration) time.Duration { return limit - min(limit/5, 2*time.Minute) }

// uploadGrace is five turns of the guest agent's loop, each of which uploads every extension's status.
func (m *machine) uploadGrace() time.Duration {
	seconds, err := strconv.ParseUint(m.agentConfig().get("Extensions.GoalStatePeriod"), 10, 16)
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
			return within(m.Path(dir), path) || err == nil && within(resolved, path)
		})
	}
	return err == nil && lasting(file) && lasting(target)
}

// lineage returns this process and then its ancestors, with as much as may be read of each.
func lineage() ([]ancestor, error) {
	var all []ancestor
	for p, alive := inspect(os.Getpid()); alive; p, alive = inspect(p.parent) {
		dir := "/proc/" + strconv.Itoa(p.pid)
		environ, _ := os.ReadFile(dir + "/environ")
		a := ancestor{process: p, env: strings.Split(string(environ), "\x00")}
		a.program, _ = os.Readlink(dir + "/exe")
		a.workDir, _ = os.Readlink(dir + "/cwd")
		all = append(all, a)
	}
	if len(all) == 0 {
		return nil, errors.New("cannot find this process in /proc")
	}
	return all, nil
}

func (m *machine) Alive(id host.ProcessID) bool {
	p, alive := inspect(id.PID)
	return alive && p.born == id.Born
}
