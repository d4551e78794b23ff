//go:build linux

package linux

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
)

const (
	serviceName = "afterboot.service"
	unitDir     = "/etc/systemd/system"
	bootLink    = unitDir + "/multi-user.target.wants/" + serviceName
)

const serviceTemplate = `# Written by Afterboot, which replaces this file. Use a drop-in to change it.
[Unit]
Description=Afterboot: run this machine's configuration steps
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
# SELinux does not let systemd itself execute a file under /var/lib.
ExecStart=/usr/bin/env %s run
%s# Exit 1 is a fault that the status already reports; 3 is a signal before the work was done.
Restart=on-failure
RestartSec=1
RestartPreventExitStatus=1
RestartForceExitStatus=3
SuccessExitStatus=3
# The runner ends its own step. Daemons that finished steps left behind live on.
KillMode=process
OOMPolicy=continue
TasksMax=infinity
TimeoutStopSec=30

[Install]
WantedBy=multi-user.target
`

// needrestart restarts a unit whose processes use a library that apt has just
// replaced. A step's shell is such a process, and would be ended by its own apt-get.
const (
	needrestartFile = "/etc/needrestart/conf.d/afterboot.conf"
	needrestartRule = "# Written by Afterboot. A restart would cut off the step that is running.\n$nrconf{override_rc}{qr(^afterboot\\.service$)} = 0;\n"
)

func (m *machine) hasSystemd() bool { return m.has("/run/systemd/system") }

func (m *machine) systemctl(args ...string) (string, error) { return tool(m.env, "systemctl", args...) }

func (m *machine) serviceFile() string { return m.Path(filepath.Join(unitDir, serviceName)) }

func (m *machine) serviceUnit() []byte {
	environment := ""
	if m.root != "" {
		environment = "Environment=" + unitQuote(rootVariable+"="+m.root) + "\n"
	}
	return fmt.Appendf(nil, serviceTemplate, strings.ReplaceAll(unitQuote(m.program()), "$", "$$"), environment)
}

// unitQuote makes text one word of a unit file, free of specifiers.
func unitQuote(text string) string { return strings.ReplaceAll(strconv.Quote(text), "%", "%%") }

func (m *machine) installService() error {
	if !m.hasSystemd() {
		return nil
	}
	if m.has(filepath.Dir(needrestartFile)) && !m.has(needrestartFile) {
		if err := durable.WriteFile(m.Path(needrestartFile), []byte(needrestartRule), 0o644); err != nil {
			return err
		}
	}
	present, _ := os.ReadFile(m.serviceFile())
	if bytes.Equal(present, m.serviceUnit()) && m.has(bootLink) {
		return nil
	}
	if err := durable.MkdirAll(m.Path(unitDir), 0o755); err != nil {
		return err
	}
	if err := durable.WriteFile(m.serviceFile(), m.serviceUnit(), 0o644); err != nil {
		return fmt.Errorf("cannot write %s: %w", serviceName, err)
	}
	if _, err := m.systemctl("enable", serviceName); err != nil { // reloads too
		return err
	}
	if err := m.Flush(); !errors.Is(err, host.ErrOtherDisk) {
		return err
	}
	return nil
}

func (m *machine) removeService() error {
	if !durable.Exists(m.serviceFile()) {
		return nil
	}
	if m.hasSystemd() {
		if _, err := m.systemctl("disable", "--now", serviceName); err != nil {
			return err
		}
	}
	for _, path := range []string{m.Path(needrestartFile), m.Path(bootLink), m.serviceFile()} {
		if err := durable.Remove(path); err != nil {
			return err
		}
	}
	return m.reloadUnits()
}

func (m *machine) reloadUnits() error {
	if !m.hasSystemd() {
		return nil
	}
	_, err := m.systemctl("daemon-reload")
	return err
}
