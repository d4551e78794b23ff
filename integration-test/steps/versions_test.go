//go:build integration

package steps

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/containers"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// These tests are about which version of a file or a secret a step gets, when that changes under it.

// rerun asks for a step again, and does not wait for the run.
func rerun(v bed.VM, step string) {
	cmd := v.Machine.Command(v.T.Context(), bed.Binary(v.T), "rerun", step)
	bed.Must(v.T, cmd.Start())
	go cmd.Wait() //nolint:errcheck // the status says how it went
}

func TestGoingBackAfterAFailedStagingRestoresTheStepsFolder(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	b := bed.NewBlobStore(t, v.Machine.Metadata)
	b.Put("v1.tgz", []byte(bed.TarGz(t, fstest.MapFS{"10.sh": {Data: []byte("mark v1")}})))
	b.Put("v2.tgz", []byte(bed.TarGz(t, fstest.MapFS{"20.sh": {Data: []byte("mark v2")}})))
	b.Put("bad.tgz", []byte("not an archive"))
	const rest = `], run: 'for f in *.sh; do sh $f; done'}]`
	v1 := b.Steps(`[{name: a, files: [{uri: URL/v1.tgz, extract: true}` + rest)
	bed.WantSuccess(t, v.Deploy(v1))
	bed.WantFailure(t, v.Deploy(b.Steps(`[{name: a, files: [{uri: URL/missing.tgz, sha256: "`+strings.Repeat("0", 64)+`"}`+rest)), failure.FileNotFound)
	bed.WantSteps(t, v.Deploy(v1), "a: Skipped")
	bed.WantFailure(t, v.Deploy(b.Steps(`[{name: a, files: [{uri: URL/v2.tgz, extract: true}, {uri: URL/bad.tgz, extract: true}`+rest)), failure.ArchiveInvalid)
	bed.WantInOrder(t, bed.ShowStatus(v.Deploy(v1)), "files changed")
	v.WantMarks("v1", "v1")
}

func TestNothingGoesOnFromAnAttemptWhoseFilesAFailedStagingReplaced(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]string{"a failure": "exit 1", "a refused reboot": "exit 194"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			b := bed.NewBlobStore(t, v.Machine.Metadata)
			b.Put("other.tgz", []byte(bed.TarGz(t, fstest.MapFS{"other": {}})))
			b.Put("bad.tgz", []byte("not an archive"))
			step := func(keys string) bed.Settings {
				return b.Steps(`[{name: a, ` + keys + `run: 'mark $AFTERBOOT_ATTEMPT$(ls); touch half; ` + end + `'}]` + "\nmaxReboots: 0")
			}
			v.Deploy(step(""))
			bed.WantFailure(t, v.Deploy(step(`files: [{uri: URL/other.tgz, extract: true}, {uri: URL/bad.tgz, extract: true}], `)), failure.ArchiveInvalid)
			v.Deploy(step(""))
			v.WantMarks("1", "1half")
		})
	}
}

func TestAStepWhoseFileCouldNotBeCheckedNeverRunsTheLastUpdatesCopy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keys  string
		event func(bed.VM)
	}{
		"after a rerun": {"rerunAfter: a", func(v bed.VM) { rerun(v, "a") }},
		"at a boot":     {"when: everyBoot, continueOnError: true", func(v bed.VM) { v.Reboot() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			b := bed.NewBlobStore(t, v.Machine.Metadata)
			s := b.Steps(`[{name: a, run: 'true'}, {name: b, files: URL/b.sh, run: sh b.sh, ` + c.keys + `}]`)
			b.Put("b.sh", []byte("mark old"))
			bed.WantSuccess(t, v.Deploy(s))
			bed.Must(t, os.Remove(filepath.Join(b.Dir, "scripts/b.sh")))
			bed.WantSteps(t, v.Deploy(s), "a: Skipped", "b: Failed")
			b.Put("b.sh", []byte("mark newer"))
			c.event(v)
			v.AwaitMarks("old", "newer")
		})
	}
}

func TestWhatARerunHasReadHoldsAcrossAReboot(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	b := bed.NewBlobStore(t, v.Machine.Metadata)
	b.Put("lib", []byte("old"))
	v.Deploy(b.Steps(`
- {name: a, files: URL/lib, run: 'test -e $AFTERBOOT_ROOT/mended; mark a-$(cat lib)', reboot: after}
- {name: b, files: URL/lib, run: 'mark b-$(cat lib)'}`))
	bed.Must(t, os.WriteFile(v.Machine.Path("mended"), nil, 0o644))
	rerun(v, "a")
	v.AwaitMarks("a-old")
	v.AwaitPowerRequest()
	b.Put("lib", []byte("newer"))
	bed.WantSuccess(t, v.Reboot())
	v.WantMarks("a-old", "b-old")
}

func TestAVersionThatWasRefusedRunsOnlyAfterAnUpdate(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	b := bed.NewBlobStore(t, v.Machine.Metadata)
	s := b.Steps(`[{name: a, when: everyBoot, files: URL/big, run: 'mark $(head -c2 big); echo edit >>big'}]`)
	b.Put("big", append([]byte("v1"), bed.Noise(2*bed.Mebibyte)...))
	bed.WantSuccess(t, v.Deploy(s))
	b.Put("big", append([]byte("v2 "), bed.Noise(2*bed.Mebibyte)...))
	for range 2 {
		bed.WantFailure(t, v.Reboot(), failure.HashMismatch)
	}
	bed.WantSuccess(t, v.Deploy(s))
	v.WantMarks("v1", "v2")
}

func TestATagOfAnArtifactThatMoves(t *testing.T) {
	t.Parallel()
	registry := containers.StartRegistry(t, t.TempDir())
	r := containers.Registries{Registry: registry, Tokens: registry.ForACR(t)}
	t.Run("is read once per update", func(t *testing.T) {
		v := containers.NewOrasVM(t, r)
		v.Publish("ci", map[string]string{"lib": "v1"}, "lib")
		v.Send(v.Settings(`
  - {name: a, files: "oci://ACR:ci", run: 'mark a-$(cat lib)', reboot: after}
  - {name: b, files: "oci://ACR:ci", run: 'mark b-$(cat lib)'}`))
		v.AwaitPowerRequest()
		v.Publish("ci", map[string]string{"lib": "v2"}, "lib")
		v.Reboot()
		v.WantMarks("a-v1", "b-v1")
	})
	t.Run("leaves a pinned entry alone", func(t *testing.T) {
		v := containers.NewOrasVM(t, r)
		v.Publish("ci", map[string]string{"lib": "v1"}, "lib")
		s := v.Settings(fmt.Sprintf(`
  - {name: a, when: everyBoot, files: {uri: "oci://ACR:ci", sha256: "%x"}, run: 'mark a-$(cat lib)'}
  - {name: b, files: "oci://ACR:ci", run: 'mark b-$(cat lib)'}`, sha256.Sum256([]byte("v1"))))
		bed.WantSuccess(t, v.Deploy(s))
		v.Publish("ci", map[string]string{"lib": "v2"}, "lib")
		bed.WantSuccess(t, v.Deploy(s))
		v.Reboot()
		v.WantMarks("a-v1", "b-v1", "b-v2", "a-v1")
	})
}

func TestASecretThatRotatesDuringAStepsReboot(t *testing.T) {
	t.Parallel()
	rotate := func(t *testing.T, step string) (bed.VM, bed.Settings, status.Status) {
		t.Parallel()
		v := bed.NewVM(t)
		vault := bed.NewKeyVault(t, v.Machine.Metadata)
		vault.Set("T", "old-canary")
		s := vault.Settings("steps: [{name: a, secrets: T, retryDelay: 1ms, "+step+"}]", "T")
		v.Send(s)
		v.AwaitPowerRequest()
		vault.Set("T", "new-canary")
		return v, s, v.Reboot()
	}
	t.Run("fails no check", func(t *testing.T) {
		v, _, s := rotate(t, `reboot: after, run: 'mark $T; echo $T >../conf', check: 'echo $T | diff - ../conf'`)
		if bed.WantSuccess(t, s); strings.Contains(bed.ShowStatus(s), "canary") {
			t.Errorf("the status is %s", bed.ShowStatus(s))
		}
		v.WantMarks("old-canary", "new-canary")
	})
	t.Run("repeats no work whose check gives no answer", func(t *testing.T) {
		v, _, s := rotate(t, `reboot: after, timeout: 10s, run: 'mark $T; echo $T >../conf', check: 'test -e ../conf; grep -q $T ../conf || hold'`)
		bed.WantFailure(t, s, failure.TimedOut, "its check")
		v.WantMarks("old-canary")
	})
	t.Run("repeats no work whose check passes", func(t *testing.T) {
		v, _, s := rotate(t, `reboot: after, run: 'mark $T; touch installed', check: 'test -e installed'`)
		bed.WantSuccess(t, s)
		v.WantMarks("old-canary")
	})
	t.Run("leaves a step that runs once done, if it was cut off and its check passes", func(t *testing.T) {
		v, settings, s := rotate(t, `when: once, revision: one, run: 'mark $T; touch $AFTERBOOT_ROOT/ok; reboot; hold', check: 'test -e $AFTERBOOT_ROOT/ok'`)
		bed.WantSuccess(t, s)
		bed.WantInOrder(t, bed.ShowStatus(v.Deploy(settings)), "runs only once")
		v.WantMarks("old-canary")
	})
	const cutOff = `reboot: itself, run: 'mark $T; test $AFTERBOOT_ATTEMPT != 1 || { reboot; hold; }; touch whole; reboot', check: 'test -e whole'`
	t.Run("leaves a script that was cut off to be run again", func(t *testing.T) {
		v, _, s := rotate(t, cutOff)
		bed.WantSuccess(t, s)
		bed.WantInOrder(t, bed.ShowStatus(s), "interrupted")
		v.WantMarks("old-canary", "new-canary")
	})
	t.Run("does not get round onInterrupt", func(t *testing.T) {
		v, _, s := rotate(t, cutOff+", onInterrupt: fail")
		bed.WantFailure(t, s, failure.Interrupted)
		v.WantMarks("old-canary")
	})
	for half, second := range map[string]string{"goes well": "", "is retried": "exit 1", "is cut off": "reboot; hold"} {
		t.Run("costs a second half that "+half+" nothing, and is seen by the next update", func(t *testing.T) {
			v, settings, s := rotate(t, `retries: 1, run: 'case $AFTERBOOT_ATTEMPT in 1) echo $T >half; exit 194;; 2) `+second+`;; esac; mark $(cat half)'`)
			bed.WantSuccess(t, s)
			v.Send(settings)
			v.AwaitPowerRequest()
			bed.WantSuccess(t, v.Reboot())
			v.WantMarks("old-canary", "new-canary")
		})
	}
}
