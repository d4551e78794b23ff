//go:build integration

package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/containers"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// These tests are about which version of a file or a secret a step gets, when that changes under it.

// reboot restarts the machine, and again for as long as a step asks for that.
func (v vm) reboot() status.Status {
	v.t.Helper()
	for asked := sim.RebootRequest; asked != sim.NoRequest; {
		bed.Must(v.t, v.agent.Reboot(v.t.Context()))
		var err error
		_, asked, err = v.agent.Watch(v.t.Context(), sim.Final)
		bed.Must(v.t, err)
	}
	return v.finish()
}

// rerun asks for a step again, and does not wait for the run.
func (v vm) rerun(step string) {
	cmd := v.machine.Command(v.t.Context(), bed.Binary(v.t), "rerun", step)
	bed.Must(v.t, cmd.Start())
	go cmd.Wait() //nolint:errcheck // the status says how it went
}

// steps returns settings in which URL/ stands for the container.
func (b blobStore) steps(list string) sections {
	return sections{public: b.settings + "steps: " + strings.ReplaceAll(list, "URL/", b.url)}
}

func TestGoingBackAfterAFailedStagingRestoresTheStepsFolder(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	b := newBlobStore(t, v.machine.Metadata)
	b.put("v1.tgz", []byte(tarGz(t, fstest.MapFS{"10.sh": {Data: []byte("mark v1")}})))
	b.put("v2.tgz", []byte(tarGz(t, fstest.MapFS{"20.sh": {Data: []byte("mark v2")}})))
	b.put("bad.tgz", []byte("not an archive"))
	const rest = `], run: 'for f in *.sh; do sh $f; done'}]`
	v1 := b.steps(`[{name: a, files: [{uri: URL/v1.tgz, extract: true}` + rest)
	wantSuccess(t, v.deploy(v1))
	wantFailure(t, v.deploy(b.steps(`[{name: a, files: [{uri: URL/missing.tgz, sha256: "`+strings.Repeat("0", 64)+`"}`+rest)), failure.FileNotFound)
	wantSteps(t, v.deploy(v1), "a: Skipped")
	wantFailure(t, v.deploy(b.steps(`[{name: a, files: [{uri: URL/v2.tgz, extract: true}, {uri: URL/bad.tgz, extract: true}`+rest)), failure.ArchiveInvalid)
	wantInOrder(t, showStatus(v.deploy(v1)), "files changed")
	v.wantMarks("v1", "v1")
}

func TestNothingGoesOnFromAnAttemptWhoseFilesAFailedStagingReplaced(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]string{"a failure": "exit 1", "a refused reboot": "exit 194"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			b := newBlobStore(t, v.machine.Metadata)
			b.put("other.tgz", []byte(tarGz(t, fstest.MapFS{"other": {}})))
			b.put("bad.tgz", []byte("not an archive"))
			step := func(keys string) sections {
				return b.steps(`[{name: a, ` + keys + `run: 'mark $AFTERBOOT_ATTEMPT$(ls); touch half; ` + end + `'}]` + "\nmaxReboots: 0")
			}
			v.deploy(step(""))
			wantFailure(t, v.deploy(step(`files: [{uri: URL/other.tgz, extract: true}, {uri: URL/bad.tgz, extract: true}], `)), failure.ArchiveInvalid)
			v.deploy(step(""))
			v.wantMarks("1", "1half")
		})
	}
}

func TestAStepWhoseFileCouldNotBeCheckedNeverRunsTheLastUpdatesCopy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keys  string
		event func(vm)
	}{
		"after a rerun": {"rerunAfter: a", func(v vm) { v.rerun("a") }},
		"at a boot":     {"when: everyBoot, continueOnError: true", func(v vm) { v.reboot() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			b := newBlobStore(t, v.machine.Metadata)
			s := b.steps(`[{name: a, run: 'true'}, {name: b, files: URL/b.sh, run: sh b.sh, ` + c.keys + `}]`)
			b.put("b.sh", []byte("mark old"))
			wantSuccess(t, v.deploy(s))
			bed.Must(t, os.Remove(filepath.Join(b.dir, "scripts/b.sh")))
			wantSteps(t, v.deploy(s), "a: Skipped", "b: Failed")
			b.put("b.sh", []byte("mark newer"))
			c.event(v)
			v.awaitMarks("old", "newer")
		})
	}
}

func TestWhatARerunHasReadHoldsAcrossAReboot(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	b := newBlobStore(t, v.machine.Metadata)
	b.put("lib", []byte("old"))
	v.deploy(b.steps(`
- {name: a, files: URL/lib, run: 'test -e $AFTERBOOT_ROOT/mended; mark a-$(cat lib)', reboot: after}
- {name: b, files: URL/lib, run: 'mark b-$(cat lib)'}`))
	bed.Must(t, os.WriteFile(v.machine.Path("mended"), nil, 0o644))
	v.rerun("a")
	v.awaitMarks("a-old")
	v.awaitPowerRequest()
	b.put("lib", []byte("newer"))
	wantSuccess(t, v.reboot())
	v.wantMarks("a-old", "b-old")
}

func TestAVersionThatWasRefusedRunsOnlyAfterAnUpdate(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	b := newBlobStore(t, v.machine.Metadata)
	s := b.steps(`[{name: a, when: everyBoot, files: URL/big, run: 'mark $(head -c2 big); echo edit >>big'}]`)
	b.put("big", append([]byte("v1"), noise(2*mebibyte)...))
	wantSuccess(t, v.deploy(s))
	b.put("big", append([]byte("v2 "), noise(2*mebibyte)...))
	for range 2 {
		wantFailure(t, v.reboot(), failure.HashMismatch)
	}
	wantSuccess(t, v.deploy(s))
	v.wantMarks("v1", "v2")
}

func TestATagOfAnArtifactThatMoves(t *testing.T) {
	t.Parallel()
	registry := containers.StartRegistry(t, t.TempDir())
	r := registries{registry, registry.ForACR(t)}
	t.Run("is read once per update", func(t *testing.T) {
		v := newOrasVM(t, r)
		v.publish("ci", map[string]string{"lib": "v1"}, "lib")
		v.send(v.settings(`
  - {name: a, files: "oci://ACR:ci", run: 'mark a-$(cat lib)', reboot: after}
  - {name: b, files: "oci://ACR:ci", run: 'mark b-$(cat lib)'}`))
		v.awaitPowerRequest()
		v.publish("ci", map[string]string{"lib": "v2"}, "lib")
		v.reboot()
		v.wantMarks("a-v1", "b-v1")
	})
	t.Run("leaves a pinned entry alone", func(t *testing.T) {
		v := newOrasVM(t, r)
		v.publish("ci", map[string]string{"lib": "v1"}, "lib")
		s := v.settings(fmt.Sprintf(`
  - {name: a, when: everyBoot, files: {uri: "oci://ACR:ci", sha256: "%x"}, run: 'mark a-$(cat lib)'}
  - {name: b, files: "oci://ACR:ci", run: 'mark b-$(cat lib)'}`, sha256.Sum256([]byte("v1"))))
		wantSuccess(t, v.deploy(s))
		v.publish("ci", map[string]string{"lib": "v2"}, "lib")
		wantSuccess(t, v.deploy(s))
		v.reboot()
		v.wantMarks("a-v1", "b-v1", "b-v2", "a-v1")
	})
}

func TestASecretThatRotatesDuringAStepsReboot(t *testing.T) {
	t.Parallel()
	rotate := func(t *testing.T, step string) (vm, sections, status.Status) {
		t.Parallel()
		v := newVM(t)
		vault := newKeyVault(t, v.machine.Metadata)
		vault.Set("T", "old-canary")
		s := vault.settings("steps: [{name: a, secrets: T, retryDelay: 1ms, "+step+"}]", "T")
		v.send(s)
		v.awaitPowerRequest()
		vault.Set("T", "new-canary")
		return v, s, v.reboot()
	}
	t.Run("fails no check", func(t *testing.T) {
		v, _, s := rotate(t, `reboot: after, run: 'mark $T; echo $T >../conf', check: 'echo $T | diff - ../conf'`)
		if wantSuccess(t, s); strings.Contains(showStatus(s), "canary") {
			t.Errorf("the status is %s", showStatus(s))
		}
		v.wantMarks("old-canary", "new-canary")
	})
	t.Run("repeats no work whose check gives no answer", func(t *testing.T) {
		v, _, s := rotate(t, `reboot: after, timeout: 10s, run: 'mark $T; echo $T >../conf', check: 'test -e ../conf; grep -q $T ../conf || hold'`)
		wantFailure(t, s, failure.TimedOut, "its check")
		v.wantMarks("old-canary")
	})
	t.Run("repeats no work whose check passes", func(t *testing.T) {
		v, _, s := rotate(t, `reboot: after, run: 'mark $T; touch installed', check: 'test -e installed'`)
		wantSuccess(t, s)
		v.wantMarks("old-canary")
	})
	t.Run("leaves a step that runs once done, if it was cut off and its check passes", func(t *testing.T) {
		v, settings, s := rotate(t, `when: once, revision: one, run: 'mark $T; touch $AFTERBOOT_ROOT/ok; reboot; hold', check: 'test -e $AFTERBOOT_ROOT/ok'`)
		wantSuccess(t, s)
		wantInOrder(t, showStatus(v.deploy(settings)), "runs only once")
		v.wantMarks("old-canary")
	})
	const cutOff = `reboot: itself, run: 'mark $T; test $AFTERBOOT_ATTEMPT != 1 || { reboot; hold; }; touch whole; reboot', check: 'test -e whole'`
	t.Run("leaves a script that was cut off to be run again", func(t *testing.T) {
		v, _, s := rotate(t, cutOff)
		wantSuccess(t, s)
		wantInOrder(t, showStatus(s), "interrupted")
		v.wantMarks("old-canary", "new-canary")
	})
	t.Run("does not get round onInterrupt", func(t *testing.T) {
		v, _, s := rotate(t, cutOff+", onInterrupt: fail")
		wantFailure(t, s, failure.Interrupted)
		v.wantMarks("old-canary")
	})
	for half, second := range map[string]string{"goes well": "", "is retried": "exit 1", "is cut off": "reboot; hold"} {
		t.Run("costs a second half that "+half+" nothing, and is seen by the next update", func(t *testing.T) {
			v, settings, s := rotate(t, `retries: 1, run: 'case $AFTERBOOT_ATTEMPT in 1) echo $T >half; exit 194;; 2) `+second+`;; esac; mark $(cat half)'`)
			wantSuccess(t, s)
			v.send(settings)
			v.awaitPowerRequest()
			wantSuccess(t, v.reboot())
			v.wantMarks("old-canary", "new-canary")
		})
	}
}
