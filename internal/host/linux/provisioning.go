//go:build linux

package linux

import (
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/settings"
)

func (m *machine) Awaited(condition string) string {
	switch condition {
	case settings.WaitCloudInit:
		if m.CloudInitAtWork() {
			return "cloud-init to finish"
		}
	case settings.WaitPackageLock:
		return m.HeldPackageLock()
	default:
		// Scripts know nothing of AFTERBOOT_ROOT, so a path that one of them makes counts too.
		if !m.has(condition) && !durable.Exists(condition) {
			return condition + " to exist"
		}
	}
	return ""
}

func (*machine) SetupUnfinished() bool { return false }

const cloudInitStatus = "/run/cloud-init/status.json"

// cloudInitStages leaves out cloud-init-main.service, which only serves the stages and outlives one that never comes.
var cloudInitStages = []string{
	"cloud-init-local.service", "cloud-init.service", "cloud-init-network.service", "cloud-config.service", "cloud-final.service",
}

func (m *machine) CloudInitFinished() bool { return m.has("/run/cloud-init/result.json") }

func (m *machine) CloudInitAtWork() bool {
	enabled := m.has("/run/cloud-init/enabled") || m.has(cloudInitStatus)
	return enabled && !m.CloudInitFinished() && !m.cloudInitStagesAreOver()
}

// cloudInitStagesAreOver finds a cloud-init that will never write its result, as when its units are disabled or
// its last stage was killed. A stage's unit has a job from the start of the boot until the stage has ended.
func (m *machine) cloudInitStagesAreOver() bool {
	if !m.hasSystemd() {
		return false
	}
	properties, err := m.systemctl(append([]string{"show", "--property=LoadState,Job"}, cloudInitStages...)...)
	hasUnits := strings.Count(properties, "LoadState=") > strings.Count(properties, "LoadState=not-found")
	return err == nil && hasUnits && !pendingJob.MatchString(properties)
}

var pendingJob = lazy.Compile(`(?m)^Job=[^0\s]`)

// cloudInitHoldsNetwork reports whether cloud-init is in a stage that is ordered before network-online.target.
func (m *machine) cloudInitHoldsNetwork() bool {
	type status struct{ V1 struct{ Stage string } }
	stage := durable.ReadJSON[status](m.Path(cloudInitStatus)).V1.Stage
	return stage == "init-local" || stage == "init"
}
