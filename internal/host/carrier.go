package host

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/settings"
)

// CarrierKind says what has called `afterboot apply`.
type CarrierKind string

// The kinds of carrier. Extension covers Custom Script and both kinds of Run Command.
const (
	CloudInit CarrierKind = "cloud-init"
	Extension CarrierKind = "extension"
)

// Carrier is a part of provisioning that has called `afterboot apply`, and that a reboot would cut off.
type Carrier struct {
	Kind CarrierKind `json:"kind"`
	// Name is for messages, such as "Microsoft.Azure.Extensions.CustomScript".
	Name string `json:"name"`
	// Process is the carrier's own, or else that of `apply`. It is of this Boot only.
	Boot    string    `json:"boot"`
	Process ProcessID `json:"process"`
	// Grace is how long its status may take to reach Azure once that process has ended.
	Grace time.Duration `json:"grace,omitempty"`
	// Patience is how much longer it can be kept waiting, as of when it was found.
	Patience time.Duration `json:"-"`
	// HoldsUpRunner says that the runner's unit cannot start until the carrier has gone on.
	HoldsUpRunner bool `json:"-"`
}

// ProcessID names one process, although its number will be used again.
type ProcessID struct {
	PID  int    `json:"pid"`
	Born string `json:"born"`
}

// ancestor is this process, or one that it descends from.
type ancestor struct {
	ProcessID
	age              time.Duration
	name             string
	env              Env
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

// FindCarrier returns what is waiting for this process, or nil. If kind is not "" there is one of that kind, seen or not.
func (m *Machine) FindCarrier(kind CarrierKind) (*Carrier, error) {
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
		kind = Extension
	} else if kind == "" && (cloudInit >= 0 || inCloudInitUnit()) && m.CloudInitAtWork() {
		kind = CloudInit
	}

	c := &Carrier{Kind: kind, Boot: boot, Process: self.ProcessID}
	switch kind {
	case CloudInit:
		c.Name, c.Patience = "cloud-init", cloudInitPatience
		if cloudInit >= 0 {
			c.Process = lineage[cloudInit].ProcessID
			c.HoldsUpRunner = m.hasSystemd() && m.cloudInitHoldsNetwork()
		}
	case Extension:
		c.Name, c.Patience, c.Grace = "the extension", withMargin(extensionLimit), m.uploadGrace()
		if handler >= 0 {
			h := lineage[handler]
			c.Name, c.Process, c.Patience = h.extensionName(), h.ProcessID, withMargin(h.timeLimit())-h.age
		}
	default:
		return nil, nil
	}
	return c, nil
}

// CalledByCloudInit reports whether cloud-init is at work, and is among this process's ancestors.
func (m *Machine) CalledByCloudInit() bool {
	lineage, _ := lineage()
	return slices.ContainsFunc(lineage, ancestor.isCloudInit) && m.CloudInitAtWork()
}

// CalledByExtension reports whether an extension's handler is among this process's ancestors.
func (m *Machine) CalledByExtension() bool {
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
func (m *Machine) uploadGrace() time.Duration {
	seconds, err := strconv.ParseUint(readAgentConfig(m.Path).get("Extensions.GoalStatePeriod"), 10, 16)
	if err != nil {
		seconds = 6
	}
	return 5 * time.Duration(seconds) * time.Second
}

// ResumesAtBoot reports whether the runner starts by itself after a reboot.
func (m *Machine) ResumesAtBoot() bool { return m.hasSystemd() }

// Lasts reports whether a file is in a folder that neither a reboot nor a carrier clears.
func (m *Machine) Lasts(file string) bool {
	target, err := filepath.EvalSymlinks(file)
	lasting := func(path string) bool {
		return slices.ContainsFunc([]string{"/etc", "/opt", "/root"}, func(dir string) bool {
			resolved, err := filepath.EvalSymlinks(m.Path(dir))
			return within(m.Path(dir), path) || err == nil && within(resolved, path)
		})
	}
	return err == nil && lasting(file) && lasting(target)
}
