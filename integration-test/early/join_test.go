//go:build integration

package early

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/integration-test/bed/wireserver"
)

func TestEnableDoesNotGoBackToAStepThatAnEarlyRunPassedOver(t *testing.T) {
	t.Parallel()
	v, store := newEarlyVM(t), bed.NewBlobStore(t, nil)
	v.Send(bed.Settings{Public: store.Settings + `steps:
- {name: fetched, continueOnError: true, run: ./job.sh, files: "` + store.URL + `job.sh?sig=anything"}
- {name: follows, rerunAfter: fetched, run: mark}
- {name: long, run: 'mark; hold'}
- {name: last, run: mark}`})
	v.early()
	v.AwaitMarks("follows", "long")
	store.PutJob("#!/bin/sh\nmark job\n")
	v.join()
	v.Release()
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("follows", "long", "last")
}

func TestAnAgentThatLagsBehindAnEarlyRunDoesNotUndoIt(t *testing.T) {
	t.Parallel()
	v := newEarlyVM(t)
	v.Send(bed.Settings{Public: "steps: [{name: paint, run: mark red}]"})
	older := v.Goal
	v.Send(bed.Settings{Public: "steps: [{name: paint, run: mark blue}]"})
	newer := v.Goal
	v.earlyToItsEnd()
	v.Goal = older
	v.join()
	v.Goal = newer
	v.Platform.Set(newer)
	v.Agent.Poll()
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("blue")
}

func TestTheImageDoesNotHoldTheKubeletAgainAfterARemoval(t *testing.T) {
	t.Parallel()
	g, platform := nspawn.BootKubeletVM(t), wireserver.New(t)
	goal := firstGoal(t, platform, bed.Settings{Public: "steps: [{name: last, run: mark}]"})
	goal.State = "uninstall" // so that early start itself takes no settings
	platform.Set(goal)
	platform.Listen()
	g.Run("mkdir -p /opt/bin; cp " + nspawn.HandlerDir + "/bin/afterboot-amd64 /opt/bin/from-image")
	addEarlyUnit(g, strings.ReplaceAll(bed.ImageExample(t, earlyUnit), "/opt/bin/afterboot", "/opt/bin/from-image"), platform)
	g.Enable(bed.Settings{Public: "kubernetes: {hold: kubelet}\nsteps: [{name: last, run: mark}]"})
	bed.WantSuccess(t, g.Finish())
	g.AwaitMarks("last", "kubelet")
	g.Reboot()
	g.AwaitMarks("last", "kubelet", "kubelet")
	g.Run("cd " + nspawn.HandlerDir + "; bin/afterboot disable; bin/afterboot uninstall")
	g.Reboot()
	g.AwaitMarks("last", "kubelet", "kubelet", "kubelet")
}
