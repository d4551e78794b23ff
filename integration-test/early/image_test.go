//go:build integration

package early

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/integration-test/bed/wireserver"
)

const (
	earlyUnit = "afterboot-early.service"

	// imageKubelet starts as soon in a boot as an ordinary service can.
	imageKubelet = `[Service]
ExecStart=/bin/sh -c '/usr/local/bin/mark kubelet; exec sleep infinity'
Restart=always
`
	// boothookUnit runs a boothook where cloud-init.service does: before sysinit.target and the
	// network's target. A hook that waited for the runner would hang the boot.
	boothookUnit = `[Unit]
DefaultDependencies=no
After=local-fs.target
Before=sysinit.target network-online.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/opt/boothook
`
)

// newImageGuest has never booted. It carries the binary and a kubelet, and no guest agent.
func newImageGuest(t *testing.T) nspawn.VM {
	machine := nspawn.New(t)
	g := nspawn.VM{Guest: machine, Probe: bed.NewProbe(t, machine.Root)}
	binary, err := os.ReadFile(bed.Binary(t))
	bed.Must(t, err)
	bed.Must(t, os.MkdirAll(g.Root+"/opt/bin", 0o755))
	bed.WriteProgram(t, g.Root+"/opt/bin/afterboot", string(binary))
	addUnit(g, "kubelet.service", imageKubelet)
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(g.Root, earlyLog))
			t.Logf("the early log:\n%s", log)
		}
	})
	return g
}

// addUnit writes a unit and enables it, on a guest that is switched off.
func addUnit(g nspawn.VM, name, text string) {
	g.WriteFile(nspawn.UnitsDir+name, text)
	bed.Must(g.T, os.Symlink(nspawn.UnitsDir+name, g.Root+nspawn.UnitsDir+"multi-user.target.wants/"+name))
}

// addEarlyUnit adds the unit that runs `afterboot early`, and points it at the platform.
func addEarlyUnit(g nspawn.VM, text string, platform *wireserver.Server) {
	addUnit(g, earlyUnit, text)
	g.WriteFile(nspawn.UnitsDir+earlyUnit+".d/test.conf",
		"[Service]\nEnvironment=AFTERBOOT_METADATA_ENDPOINT=http://"+platform.Address+" "+strings.Join(platform.Environ(), " ")+"\n")
}

func wantNoKubelet(g nspawn.VM) {
	g.T.Helper()
	if state := g.Run("systemctl show kubelet --value --property ActiveState"); state != "inactive" {
		g.T.Fatalf("the kubelet is %s", state)
	}
}

func firstGoal(t *testing.T, platform *wireserver.Server, s bed.Settings) wireserver.Goal {
	return wireserver.Goal{State: wireserver.Enabled, Version: "1.0.0", Settings: s.File(t, platform.Tenant)}
}

func TestTheImageUnitHoldsTheKubeletFromTheFirstBoot(t *testing.T) {
	t.Parallel()
	g, platform := newImageGuest(t), wireserver.New(t)
	addEarlyUnit(g, bed.ImageExample(t, earlyUnit), platform)
	platform.Set(firstGoal(t, platform, bed.Settings{
		Public:    "kubernetes: {hold: kubelet}",
		Protected: "steps: [{name: driver, run: 'mark; hold', reboot: after}, {name: last, run: mark}]",
	}))

	g.Boot() // which the silent platform does not hold up
	wantNoKubelet(g)
	platform.Listen()
	g.AwaitMarks("driver")
	wantNoKubelet(g)

	g.Run("mkdir /run/cloud-init; touch /run/cloud-init/result.json")
	g.Release()
	g.AwaitBoot(2)
	g.AwaitMarks("driver", "last", "kubelet")

	g.Reboot()
	g.AwaitMarks("driver", "last", "kubelet", "kubelet")
}

func TestTheBoothookHoldsTheKubeletUntilSettingsWithoutAHold(t *testing.T) {
	t.Parallel()
	g, platform := newImageGuest(t), wireserver.New(t)
	hook, found := strings.CutPrefix(bed.ImageExample(t, "cloud-boothook"), "#cloud-boothook\n") // as cloud-init does
	if !found {
		t.Fatal("cloud-init would not take it for a boothook")
	}
	bed.WriteProgram(t, g.Root+"/opt/boothook", hook)
	addEarlyUnit(g, boothookUnit, platform)
	platform.Set(firstGoal(t, platform, bed.Settings{Protected: "steps: [{name: long, run: 'hold; mark'}]"}))

	g.Boot()
	wantNoKubelet(g)
	platform.Listen()
	g.AwaitMarks("kubelet")
	g.Release()
	g.AwaitMarks("kubelet", "long")
}

func TestTheIgnitionSnippetEnablesTheImageUnit(t *testing.T) {
	t.Parallel()
	var config struct {
		Systemd struct{ Units []map[string]any }
	}
	bed.Must(t, json.Unmarshal([]byte(bed.ImageExample(t, "ignition.json")), &config))
	want := []map[string]any{{"name": earlyUnit, "enabled": true, "contents": bed.ImageExample(t, earlyUnit)}}
	if got := config.Systemd.Units; fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("its units are %v, want %v", got, want)
	}
}
