//go:build linux

package linux

import (
	"encoding/json"
	"os"
	"strings"
)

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
	properties, err := tool(m.env, "systemctl", append([]string{"show", "--property=LoadState,Job"}, cloudInitStages...)...)
	if err != nil {
		return false
	}
	hasUnits := false
	for line := range strings.Lines(properties) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		switch name {
		case "Job":
			if value != "" && value != "0" {
				return false
			}
		case "LoadState":
			hasUnits = hasUnits || value != "not-found"
		}
	}
	return hasUnits
}

// cloudInitHoldsNetwork reports whether cloud-init is in a stage that is ordered before network-online.target.
func (m *machine) cloudInitHoldsNetwork() bool {
	var status struct{ V1 struct{ Stage string } }
	data, _ := os.ReadFile(m.Path(cloudInitStatus))
	_ = json.Unmarshal(data, &status) // without it no stage is known
	return status.V1.Stage == "init-local" || status.V1.Stage == "init"
}
