//go:build integration

package application

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// agentUnit enables the manager at each of its starts, as the guest agent does. It is late for as long as /probe/late is there.
const agentUnit = `[Unit]
ConditionPathExists=/probe/goal

[Service]
WorkingDirectory=` + handlerDir + `
Environment=AZURE_GUEST_AGENT_EXTENSION_PATH=` + handlerDir + `
EnvironmentFile=/probe/goal
ExecStart=/bin/sh -c 'while [ -e /probe/late ]; do sleep 0.1; done; bin/` + managerProgram + ` enable & exec sleep infinity'
`

// The ways in which a shutdown can reach the manager and its command. Each is more lines for the agent's unit.
const (
	together = ""
	// Each of these signals one of the two a second ahead, by the name of its program.
	applyFirst   = "ExecStop=-/probe/signal afterboot\n"
	managerFirst = "ExecStop=-/probe/signal " + managerProgram + "\n"
	// lastOfAll leaves both to the signal that systemd sends everyone once the units have stopped.
	lastOfAll = "KillMode=process\n"
)

// signalScript looks only at the processes of the agent's unit.
const signalScript = `#!/bin/sh
for pid in $(cat /sys/fs/cgroup/system.slice/agent.service/cgroup.procs); do
	case $(readlink "/proc/$pid/exe") in */"$1") kill "$pid" && sleep 1 ;; esac
done
`

// rebootsTime is how long a few reboots can take among other guests.
const rebootsTime = 2 * time.Minute

// vm is a guest that has the manager and no Afterboot, with Azure's host and a vault around it.
type vm struct {
	nspawn.VM
	host     *host
	address  string
	vault    *sim.Vault
	sequence int
}

func bootVM(t *testing.T, shutdown string) *vm {
	identities := sim.NewMetadata()
	v := &vm{VM: nspawn.NewVM(t), host: &host{binary: bed.Binary(t)}, vault: sim.NewVault(identities)}
	routes := http.NewServeMux()
	routes.Handle("/applications/{application}/{part}", v.host)
	routes.Handle("/", identities)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	v.address = server.Listener.Addr().String()

	authority, err := sim.NewAuthority()
	bed.Must(t, err)
	proxy := sim.NewProxy(sim.ProxyConfig{Authority: authority, Handler: v.vault, Serves: func(*url.URL) bool { return true }})
	t.Cleanup(proxy.Close)
	v.WriteFile("/etc/ssl/certs/ca-certificates.crt", string(authority.PEM()))
	v.WriteFile("/etc/systemd/system.conf.d/test.conf", fmt.Sprintf("[Manager]\nDefaultEnvironment=https_proxy=%s "+
		"AFTERBOOT_METADATA_ENDPOINT=%[2]s AFTERBOOT_WIRESERVER_ENDPOINT=%[2]s AFTERBOOT_HOSTPLUGIN_ENDPOINT=%[2]s\n", proxy.URL, server.URL))

	v.installManager(shutdown)
	t.Cleanup(v.showOutput)
	v.Boot()
	return v
}

func (v *vm) installManager(shutdown string) {
	self, err := os.Executable()
	bed.Must(v.T, err)
	v.Options = append(v.Options, "--bind-ro="+self+":"+handlerDir+"/bin/"+managerProgram)
	bed.Must(v.T, os.MkdirAll(v.Root+handlerDir+"/status", 0o700))
	bed.WriteProgram(v.T, v.ProbeFile("signal"), signalScript)
	v.WriteFile(nspawn.UnitsDir+"agent.service", agentUnit+shutdown)
	v.WriteFile(nspawn.UnitsDir+"multi-user.target.d/agent.conf", "[Unit]\nWants=agent.service\n")
}

func (v *vm) showOutput() {
	if !v.T.Failed() {
		return
	}
	files, _ := filepath.Glob(v.Root + downloadsDir + "/*/*/stdout")
	for _, file := range files {
		v.T.Logf("%s:\n%s", strings.TrimPrefix(file, v.Root), bed.ReadText(v.T, file))
	}
	bed.ShowLogs(v.T, v.Root)
}

// assign makes these the VM's applications, under a new sequence number.
func (v *vm) assign(versions ...version) {
	v.T.Helper()
	profile := []wanted{}
	for _, version := range versions {
		v.host.versions.Store(version.Name, version)
		profile = append(profile, wanted{ApplicationName: version.Name, TreatFailureAsDeploymentFailure: true})
	}
	text, err := json.Marshal(profile)
	bed.Must(v.T, err)
	v.WriteFile(profileFile, string(text))
	v.sequence++
	v.WriteFile("/probe/goal", fmt.Sprintf("ConfigSequenceNumber=%d\nAZURE_GUEST_AGENT_WIRE_PROTOCOL_ADDRESS=%s\n", v.sequence, v.address))
	v.Run("systemctl restart --no-block agent")
}

// wantAzureTold waits for the manager's final status. Results has a pattern for each application, such as "edr Install FAILED*status=1".
func (v *vm) wantAzureTold(state status.State, results ...string) {
	v.T.Helper()
	read := func() (status.Status, error) {
		return status.Read(status.Path(v.Root+handlerDir+"/status", v.sequence))
	}
	s := bed.AwaitStatusAfter(v.T, rebootsTime, read, sim.Final)
	var a account
	_, message, _ := strings.Cut(s.Message, ": ")
	bed.Must(v.T, json.Unmarshal([]byte(message), &a))
	slices.SortFunc(a.CurrentState, func(x, y outcome) int { return strings.Compare(x.ApplicationName, y.ApplicationName) })
	matches := func(o outcome, pattern string) bool {
		start, end, _ := strings.Cut(pattern, "*")
		line := strings.TrimSpace(o.ApplicationName + " " + o.Result)
		return line == pattern || (strings.HasPrefix(line, start) && end != "" && strings.Contains(line, end))
	}
	if s.State != state || !slices.EqualFunc(a.CurrentState, results, matches) {
		v.T.Fatalf("Azure is told %s with %q, want %s with %q", s.State, a.CurrentState, state, results)
	}
}

// awaitReport waits until `afterboot status` has this state and these phrases for a list.
func (v *vm) awaitReport(list string, state report.State, phrases ...string) {
	v.T.Helper()
	bed.EventuallyAfter(v.T, rebootsTime, func() error {
		text, _ := v.Try("afterboot status --json --name " + list)
		var r report.Report
		if json.Unmarshal([]byte(text), &r) != nil || r.State != state || !bed.ContainsAll(text, phrases...) {
			return fmt.Errorf("want %s with %q, but the status is %s", state, phrases, text)
		}
		return nil
	})
}

// awaitApply waits until this boot's `apply` is watching a step of a version.
func (v *vm) awaitApply(of version, step string) {
	v.T.Helper()
	bed.EventuallyAfter(v.T, rebootsTime, func() error {
		output, _ := os.ReadFile(filepath.Join(v.Root, downloadsDir, of.Name, of.Version, "stdout"))
		if !strings.Contains(strings.Join(strings.Fields(string(output)), " "), step+" running") {
			return fmt.Errorf("apply has not shown step %q running:\n%s", step, output)
		}
		return nil
	})
}

// letAgentStart ends the lateness that a step has brought about.
func (v *vm) letAgentStart() { bed.Must(v.T, os.Remove(v.ProbeFile("late"))) }

func (v *vm) wantBoots(boots int) {
	v.T.Helper()
	if v.Boots() != boots {
		v.T.Errorf("the guest has had %d boots, want %d", v.Boots(), boots)
	}
}

// wantAfterbootGone passes over the manager's downloads of earlier versions, which it never deletes.
func (v *vm) wantAfterbootGone() {
	v.T.Helper()
	if left := v.Run("find /etc /usr/bin /usr/local/bin /var/lib /var/log /run -iname '*afterboot*' -not -path '/run/systemd/*' -not -path '" + downloadsDir + "/*'"); left != "" {
		v.T.Errorf("the removal has left:\n%s", left)
	}
}
