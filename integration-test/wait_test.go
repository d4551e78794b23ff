//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/azurite"
	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

const (
	approval      = `{"result": "success"}`
	signingSecret = "whsec_dGhlLXRlc3RzLW93bi1zaWduaW5nLXNlY3JldA=="
)

// gated returns steps in which "after" runs once the wait "gate" has succeeded.
func gated(wait string) string {
	return "steps: [{name: gate, wait: " + wait + "}, {name: after, run: mark, rerunAfter: gate}]\n"
}

// wantCommand runs afterboot on the machine, and checks its exit code and what it said.
func (s simulated) wantCommand(code int, phrase string, args ...string) {
	s.t.Helper()
	cmd := s.machine.Command(s.t.Context(), s.machine.Path("usr/local/bin/afterboot"), args...)
	if said, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != code || !strings.Contains(string(said), phrase) {
		s.t.Fatalf("afterboot %s: want exit code %d and %q, got %v:\n%s", args, code, phrase, err, said)
	}
}

func TestOnlyTheRightCallbackReleasesAWait(t *testing.T) {
	t.Parallel()
	v, other, i := newVM(t), newVM(t), newInventory(t)
	other.send(i.settings)
	others := i.next(other)
	v.send(i.settings)
	earlier := i.next(v)
	earlier.wantReply(t, http.StatusOK, earlier.Token, `{"result": "failure", "message": "unknown asset"}`)
	wantFailure(t, v.finish(), failure.Rejected, `Step "gate"`, "unknown asset")
	v.send(i.settings)
	n := i.next(v)
	if n.VMID != v.machine.Metadata.Instance().VMID {
		t.Errorf("%s is not the vmId in the metadata", n.VMID)
	}

	// These stay open to the end: a whole answer in a body that is not finished, and callers who never speak.
	for _, start := range append(make([]string, 20),
		"POST /answer HTTP/1.1\r\nHost: node\r\nAuthorization: Bearer "+n.Token+"\r\nContent-Length: 99\r\n\r\n"+approval) {
		slow, err := n.dial()
		bed.Must(t, err)
		defer slow.Close()
		fmt.Fprint(slow, start)
	}
	n.wantReply(t, http.StatusUnauthorized, "guess", approval)
	n.wantReply(t, http.StatusBadRequest, n.Token, `{"result": "yes"}`)
	n.wantReply(t, http.StatusUnauthorized, earlier.Token, approval)
	n.wantReply(t, http.StatusUnprocessableEntity, n.Token, fmt.Sprintf(`{"result": "success", "waitId": %q}`, earlier.WaitID))
	n.wantReply(t, http.StatusUnauthorized, others.Token, approval)
	n.wantReply(t, http.StatusUnprocessableEntity, n.Token, fmt.Sprintf(`{"result": "success", "vmId": %q}`, others.VMID))
	n.wantReply(t, http.StatusRequestEntityTooLarge, n.Token, approval+strings.Repeat(" ", 64<<10))
	if s := v.await(waitingFor(n.URL)); strings.Contains(s.Message, "Still trying") {
		t.Errorf("the wait was disturbed: %s", showStatus(s))
	}
	v.wantMarks()

	right := fmt.Sprintf(`{"result": "success", "message": "asset 7, by %s", "waitId": %q, "vmId": %q}`, n.Token, n.WaitID, n.VMID)
	n.wantReply(t, http.StatusOK, n.Token, right)
	if again := n.post(n.Token, right); again != http.StatusOK && again != 0 {
		t.Errorf("a repeat got %d", again)
	}
	final := v.finish()
	wantSuccess(t, final)
	wantInOrder(t, final.Substatus[0].Message, "Refused a callback", "by the callback: asset 7")
	n.wantReply(t, 0, n.Token, right)
	v.wantCommand(0, "already", "signal", "gate")
	v.wantMarks("after")
	other.wantMarks()
	if leaks := (canaries{secret: n.Token, signature: signingSecret}).inFiles(t, v.machine.Root); len(leaks) > 0 {
		t.Errorf("the token or the signing secret is in %q", leaks)
	}
}

func TestAnAcknowledgedAnswerOutlastsAKilledRunner(t *testing.T) {
	t.Parallel()
	v, i := newVM(t), newInventory(t)
	v.send(i.settings)
	n := i.next(v)
	n.wantReply(t, http.StatusOK, n.Token, `{"result": "failure", "message": "said once"}`)
	bed.Must(t, v.agent.PowerCut(t.Context()))
	wantFailure(t, v.finish(), failure.Rejected, "said once")
}

func TestACallbackIssuedBeforeARebootWorksAfterIt(t *testing.T) {
	t.Parallel()
	v, i := newVM(t), newInventory(t)
	v.send(i.settings)
	n := i.next(v)
	// More often than a command may be interrupted.
	for range 3 {
		bed.Must(t, v.agent.Reboot(t.Context()))
		n.awaitOpen(t)
		bed.Must(t, v.agent.PowerCut(t.Context()))
		n.awaitOpen(t)
	}
	n.wantReply(t, http.StatusOK, n.Token, approval)
	wantSuccess(t, v.finish())
	v.wantMarks("after")
	if len(i.notices) > 0 {
		t.Error("the notification was sent again")
	}
}

func TestAnEarlySignalCountsForOneWait(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	steps := sections{public: "steps: [{name: first, run: 'mark; hold'}, {name: gate, wait: {}, when: everyUpdate}]"}
	v.send(steps)
	v.awaitMarks("first")
	v.wantCommand(0, "kept", "signal", "gate")
	v.wantCommand(0, "kept", "signal", "gate")
	v.wantCommand(1, "already has another answer", "signal", "gate", "--fail", "no")
	v.release()
	wantSuccess(t, v.finish())

	v.send(steps)
	v.await(waitingFor("`afterboot signal gate`"))
	v.wantCommand(0, "has its answer", "signal", "gate", "--fail", "the disk is wrong")
	wantFailure(t, v.finish(), failure.Rejected, "the disk is wrong")
}

func TestAWaitTimesOutAndNamesWhatStoodInItsWay(t *testing.T) {
	t.Parallel()
	v, s := newVM(t), newInventory(t).settings
	s.protected = "secrets: {KEY: whsec_d3Jvbmc=}"
	s.public = strings.Replace(s.public, "name: gate", "name: gate, timeout: 5s", 1)
	wantFailure(t, v.deploy(s), failure.TimedOut, "NotifyFailed", "401", "signing secret")
	v.wantCommand(1, "waits no more", "signal", "gate")
	v.wantMarks()
}

func TestAWaitPollsAzuriteByManagedIdentity(t *testing.T) {
	t.Parallel()
	v, store := newVM(t), azurite.Start(t)
	blob := v.machine.Metadata.Instance().VMID + ".json"
	container := strings.TrimSuffix(store.Put(t, "unrelated", ""), "unrelated")
	s := sections{public: storageSettings(store.Origin, store.Authority) + gated(fmt.Sprintf("{poll: %q}", container+"{vmId}.json"))}
	v.send(s)
	v.await(waitingFor("an answer at " + container + blob))
	store.Put(t, blob, approval)
	wantSuccess(t, v.finish())
	wantTokens(t, v.machine.Metadata, &sim.Identity{})

	s.public += "timestamp: 1"
	v.send(s)
	v.await(waitingFor("an earlier wait of this step took it", "Write a new answer"))
	v.wantMarks("after")
	store.Put(t, blob, approval) // the same text, under a new ETag
	wantSuccess(t, v.finish())
	v.wantMarks("after", "after")

	s.public = strings.Replace(s.public, ".json", ".json"+store.SAS(t, blob, time.Hour), 1)
	wantSteps(t, v.deploy(s), "gate: Skipped", "after: Skipped")
}

func TestAzureSeesSuccessFromReportSuccessAfterOn(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	v.send(sections{public: `
reportSuccessAfter: first
steps: [{name: first, run: 'mark; hold'}, {name: gate, wait: {}}, {name: last, run: 'exit 7'}]`})
	v.awaitMarks("first")
	v.await(waitingFor(`Step "first"`))
	v.release()
	v.await(sim.Final)
	awaitSteps := func(starts ...string) (s status.Status) {
		bed.Eventually(t, func() error {
			s = v.await(sim.Final)
			if wantSuccess(t, s); !stepsAre(starts...)(s) {
				return fmt.Errorf("the status is still %s", showStatus(s))
			}
			return nil
		})
		return s
	}
	awaitSteps("first: Succeeded", "gate: Running", "last: Pending")
	v.wantCommand(3, "afterboot signal gate", "status")

	bed.Must(t, v.agent.Reboot(t.Context()))
	if s, err := v.agent.Status(); err != nil || s.State != status.Success {
		t.Fatalf("after a reboot: %v, %s", err, showStatus(s))
	}
	v.wantCommand(0, "has its answer", "signal", "gate")
	v.awaitIdle(0)
	if last := awaitSteps("first: Succeeded", "gate: Succeeded", "last: Failed").Substatus[2]; last.State != status.Error || last.Code != int(failure.CommandFailed) {
		t.Errorf("the failed step shows as %+v", last)
	}
	v.wantCommand(1, "exited with status 7", "status")
}

func TestTheExampleReceiverAdmitsOnlyANodeThatSigns(t *testing.T) {
	t.Parallel()
	example, program := filepath.Join(bed.Checkout(t), "examples", "receiver"), filepath.Join(t.TempDir(), "receiver")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program, example)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	s := sections{public: exampleFile(t, "receiver/settings.yaml"), protected: exampleFile(t, "receiver/protected.yaml")}
	words := strings.Fields(s.protected)
	secret := words[len(words)-1]

	// The tests have a network of their own, so the example's ports are free.
	receiver := exec.CommandContext(t.Context(), program)
	receiver.Env = []string{"SIGNING_SECRET=" + secret}
	bed.Must(t, receiver.Start())
	t.Cleanup(func() { _ = receiver.Wait() }) // the end of the test's context has killed it

	v := newVM(t)
	v.send(sections{s.public, strings.Replace(s.protected, secret, "whsec_d3Jvbmc=", 1)})
	v.await(waitingFor("NotifyFailed", "401"))
	final := v.deploy(s)
	wantSuccess(t, final)
	wantInOrder(t, showStatus(final), "by the callback: admitted", "The inventory has admitted this node")

	s.public = strings.Replace(s.public, `listen: ":8443"`, "", 1) + "timestamp: 1"
	final = v.deploy(s)
	wantSuccess(t, final)
	wantInOrder(t, showStatus(final), "by the reply to the notification: admitted")
}

func exampleFile(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join(bed.Checkout(t), "examples", name))
	bed.Must(t, err)
	return string(content)
}
