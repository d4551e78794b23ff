//go:build integration

// Package older gives tests a machine on which Afterboot 0.1.0 is at work.
//
// testdata has checkpoints as the real 0.1.0 has left them. With those, a stand-in can
// play its part in an upgrade on a checkout that lacks the history to build it from.
package older

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

// Steps are the settings that 0.1.0 was given.
const Steps = `steps:
- {name: enrol, run: mark, when: once}
- {name: long, run: 'mark; hold'}
- {name: gate, wait: {}}
- {name: kernel, run: mark, reboot: after}
- {name: last, run: mark}
`

// Moment is how far 0.1.0 had come with Steps.
type Moment string

// The moments, in order. All but the last are in the machine's first boot.
const (
	InMidStep     Moment = "in-mid-step"
	StepEnded     Moment = "step-ended" // after a `disable`
	InAWait       Moment = "in-a-wait"
	BeforeAReboot Moment = "before-a-reboot"
	AtRest        Moment = "at-rest"
)

// Dir is the folder that has the checkpoint of this moment.
func (m Moment) Dir(t testing.TB) string {
	return filepath.Join(bed.Checkout(t), "integration-test/bed/older/testdata", string(m))
}

// Binary returns the path of the real 0.1.0.
func Binary(t testing.TB) string {
	t.Helper()
	path := filepath.Join(bed.Checkout(t), "bin", "afterboot-0.1.0")
	if !bed.Exists(path) {
		bed.Unavailable(t, "Afterboot 0.1.0 is missing: run `make bin/afterboot-0.1.0`")
	}
	return path
}

// NewVM returns the machine on which the moments were recorded, in its first boot and without the extension.
func NewVM(t *testing.T) bed.VM {
	v := bed.NewVM(t)
	bed.Must(t, os.WriteFile(v.Machine.Path(sim.VMIDFile), []byte("11111111-2222-3333-4444-555555555555\n"), 0o644))
	bed.Must(t, os.WriteFile(v.Machine.Path(sim.BootIDFile), []byte("66666666-7777-8888-9999-000000000000\n"), 0o644))
	v.Machine.Env = []string{"PATH=" + v.Machine.Path("sim/bin") + ":" + v.Machine.Path("usr/local/bin") + ":/usr/bin:/bin"}
	return v
}

// Install adds the extension from a binary, with Steps.
func Install(v bed.VM, binary string) {
	v.T.Helper()
	bed.Must(v.T, v.Agent.Install(v.T.Context(), binary, "1.0.0", bed.Settings{Public: Steps}.File(v.T, v.Agent.Tenant)))
}

// standIn does what 0.1.0 does to the state during an upgrade. Its `disable` never fails either, but does not wait for the step.
const standIn = `#!/bin/sh
set -eu
state=$AFTERBOOT_ROOT/var/lib/afterboot
run=$AFTERBOOT_ROOT/run/afterboot
mkdir -p "$run" "$state/bin"
case $1 in
install) [ -e "$state/bin/afterboot" ] || cp "$0" "$state/bin/afterboot" ;;
disable) flock "$run/queue.lock" sed -i '/"paused"/! s/}$/,"paused":true}/' "$state/checkpoint/queue.json" || true ;;
uninstall) rm -f "$state/updating" ;;
finish-step) # $2 is the checkpoint as it is once the step has ended
	exec 9>"$run/runner.lock"
	flock 9
	printf %s $$ >"$run/runner.pid"
	mark long
	hold 9>&-
	for record in steps/long.json run.json report.json; do
		cp "$2/$record" "$state/checkpoint/.tmp-record"
		mv "$state/checkpoint/.tmp-record" "$state/checkpoint/$record"
	done
	exec "$state/bin/afterboot" run 9>&-
	;;
esac
`

// StandIn installs the stand-in on a machine from NewVM, with the checkpoint of a moment. The steps have marked
// nothing, but in mid-step: then the runner is up, has marked "long", and ends that step at the test's Release.
func StandIn(v bed.VM, at Moment) {
	t := v.T
	t.Helper()
	program := v.ProbeFile("afterboot-0.1.0")
	bed.WriteProgram(t, program, standIn)
	Install(v, program)
	bed.CopyState(t, at.Dir(t), v.InCheckpoint(""), bed.StoredRoot, v.Machine.Root)
	if at != InMidStep {
		return
	}
	ended := v.ProbeFile(string(StepEnded))
	bed.CopyState(t, StepEnded.Dir(t), ended, bed.StoredRoot, v.Machine.Root)
	runner := v.Machine.Command(context.Background(), program, "finish-step", ended)
	bed.Must(t, runner.Start())
	go func() { _ = runner.Wait() }() // the status says how it went
	v.AwaitMarks("long")
}
