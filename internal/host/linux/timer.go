//go:build linux

package linux

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
)

const checkUnitPrefix = "afterboot-check-"

const checkTimerTemplate = `[Unit]
Description=Afterboot: check list %s for drift, at intervals

[Timer]
OnActiveSec=%dms
OnUnitActiveSec=%dms
RandomizedDelaySec=%dms
AccuracySec=1s
`

const checkServiceTemplate = `[Unit]
Description=Afterboot: ask for a check of list %s
StartLimitIntervalSec=0
CollectMode=inactive-or-failed

[Service]
Type=oneshot
%s
TimeoutStartSec=5min
TimeoutStopSec=5
`

func (m *machine) checkUnits(list listname.Name, every time.Duration) (timer, service unitFile) {
	name := checkUnitPrefix + string(list)
	first, delay := host.FirstCheckAfter(every), host.CheckDelayWithin(every)
	timer = unitFile{
		name: name + ".timer", wantedBy: "timers.target",
		body: fmt.Sprintf(checkTimerTemplate, list, first.Milliseconds(), every.Milliseconds(), delay.Milliseconds()),
	}
	service = unitFile{
		name: name + ".service",
		body: fmt.Sprintf(checkServiceTemplate, list, m.execLines(host.RunnerCommand, host.CheckCommand, "--name", string(list))),
	}
	return timer, service
}

func (m *machine) SetCheckTimer(list listname.Name, every time.Duration) error {
	m.changingUnits.Lock()
	defer m.changingUnits.Unlock()
	timer, service := m.checkUnits(list, every)
	switch {
	case every == 0:
		return m.removeUnits(timer, service)
	case !m.hasSystemd():
		return host.ErrNoTimers
	case m.hasUnits(timer, service):
		return nil
	}
	return m.startUnits(timer, service)
}

// removeCheckTimers goes by the files, since a list's state may be gone.
func (m *machine) removeCheckTimers() (err error) {
	entries, _ := os.ReadDir(m.Path(unitDir))
	for _, entry := range entries {
		if rest, isOurs := strings.CutPrefix(entry.Name(), checkUnitPrefix); isOurs {
			err = errors.Join(err, m.SetCheckTimer(listname.Name(strings.TrimSuffix(rest, filepath.Ext(rest))), 0))
		}
	}
	return err
}
