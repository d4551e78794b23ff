//go:build integration

package steps

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/azurite"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

func TestOnlyTheRightCallbackReleasesAWait(t *testing.T) {
	t.Parallel()
	v, other, i := bed.NewVM(t), bed.NewVM(t), bed.NewInventory(t)
	other.Send(i.Settings)
	others := i.Next(other)
	v.Send(i.Settings)
	earlier := i.Next(v)
	earlier.WantReply(t, http.StatusOK, earlier.Token, `{"result": "failure", "message": "unknown asset"}`)
	bed.WantFailure(t, v.Finish(), failure.Rejected, `Step "gate"`, "unknown asset")
	v.Send(i.Settings)
	n := i.Next(v)
	if n.VMID != v.Machine.Metadata.Instance().VMID {
		t.Errorf("%s is not the vmId in the metadata", n.VMID)
	}

	// These stay open to the end: a whole answer in a body that is not finished, and callers who never speak.
	for _, start := range append(make([]string, 20),
		"POST /answer HTTP/1.1\r\nHost: node\r\nAuthorization: Bearer "+n.Token+"\r\nContent-Length: 99\r\n\r\n"+bed.Approval) {
		slow, err := n.Dial()
		bed.Must(t, err)
		defer slow.Close()
		fmt.Fprint(slow, start)
	}
	n.WantReply(t, http.StatusUnauthorized, "guess", bed.Approval)
	n.WantReply(t, http.StatusBadRequest, n.Token, `{"result": "yes"}`)
	n.WantReply(t, http.StatusUnauthorized, earlier.Token, bed.Approval)
	n.WantReply(t, http.StatusUnprocessableEntity, n.Token, fmt.Sprintf(`{"result": "success", "waitId": %q}`, earlier.WaitID))
	n.WantReply(t, http.StatusUnauthorized, others.Token, bed.Approval)
	n.WantReply(t, http.StatusUnprocessableEntity, n.Token, fmt.Sprintf(`{"result": "success", "vmId": %q}`, others.VMID))
	n.WantReply(t, http.StatusRequestEntityTooLarge, n.Token, bed.Approval+strings.Repeat(" ", 64<<10))
	if s := v.Await(bed.WaitingFor(n.URL)); strings.Contains(s.Message, "Still trying") {
		t.Errorf("the wait was disturbed: %s", bed.ShowStatus(s))
	}
	v.WantMarks()

	right := fmt.Sprintf(`{"result": "success", "message": "asset 7, by %s", "waitId": %q, "vmId": %q}`, n.Token, n.WaitID, n.VMID)
	n.WantReply(t, http.StatusOK, n.Token, right)
	if again := n.Post(n.Token, right); again != http.StatusOK && again != 0 {
		t.Errorf("a repeat got %d", again)
	}
	final := v.Finish()
	bed.WantSuccess(t, final)
	bed.WantInOrder(t, final.Substatus[0].Message, "Refused a callback", "by the callback: asset 7")
	n.WantReply(t, 0, n.Token, right)
	v.WantCommand(0, "already", "signal", "gate")
	v.WantMarks("after")
	other.WantMarks()
	if leaks := (bed.Canaries{Secret: n.Token, Signature: bed.SigningSecret}).InFiles(t, v.Machine.Root); len(leaks) > 0 {
		t.Errorf("the token or the signing secret is in %q", leaks)
	}
}

func TestAnAcknowledgedAnswerOutlastsAKilledRunner(t *testing.T) {
	t.Parallel()
	v, i := bed.NewVM(t), bed.NewInventory(t)
	v.Send(i.Settings)
	n := i.Next(v)
	n.WantReply(t, http.StatusOK, n.Token, `{"result": "failure", "message": "said once"}`)
	bed.Must(t, v.Agent.PowerCut(t.Context()))
	bed.WantFailure(t, v.Finish(), failure.Rejected, "said once")
}

func TestACallbackIssuedBeforeARebootWorksAfterIt(t *testing.T) {
	t.Parallel()
	v, i := bed.NewVM(t), bed.NewInventory(t)
	v.Send(i.Settings)
	n := i.Next(v)
	// More often than a command may be interrupted.
	for range 3 {
		bed.Must(t, v.Agent.Reboot(t.Context()))
		n.AwaitOpen(t)
		bed.Must(t, v.Agent.PowerCut(t.Context()))
		n.AwaitOpen(t)
	}
	n.WantReply(t, http.StatusOK, n.Token, bed.Approval)
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("after")
	if len(i.Notices) > 0 {
		t.Error("the notification was sent again")
	}
}

func TestAnEarlySignalCountsForOneWait(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	steps := bed.Settings{Public: "steps: [{name: first, run: 'mark; hold'}, {name: gate, wait: {}, when: everyUpdate}]"}
	v.Send(steps)
	v.AwaitMarks("first")
	v.WantCommand(0, "kept", "signal", "gate")
	v.WantCommand(0, "kept", "signal", "gate")
	v.WantCommand(1, "already has another answer", "signal", "gate", "--fail", "no")
	v.Release()
	bed.WantSuccess(t, v.Finish())

	v.Send(steps)
	v.Await(bed.WaitingFor("`afterboot signal gate`"))
	v.WantCommand(0, "has its answer", "signal", "gate", "--fail", "the disk is wrong")
	bed.WantFailure(t, v.Finish(), failure.Rejected, "the disk is wrong")
}

func TestAWaitTimesOutAndNamesWhatStoodInItsWay(t *testing.T) {
	t.Parallel()
	v, s := bed.NewVM(t), bed.NewInventory(t).Settings
	s.Protected = "secrets: {KEY: whsec_d3Jvbmc=}"
	s.Public = strings.Replace(s.Public, "name: gate", "name: gate, timeout: 5s", 1)
	bed.WantFailure(t, v.Deploy(s), failure.TimedOut, "NotifyFailed", "401", "signing secret")
	v.WantCommand(1, "waits no more", "signal", "gate")
	v.WantMarks()
}

func TestAWaitPollsAzuriteByManagedIdentity(t *testing.T) {
	t.Parallel()
	v, store := bed.NewVM(t), azurite.Start(t)
	blob := v.Machine.Metadata.Instance().VMID + ".json"
	container := strings.TrimSuffix(store.Put(t, "unrelated", ""), "unrelated")
	s := bed.Settings{Public: bed.StorageSettings(store.Origin, store.Authority) + bed.Gated(fmt.Sprintf("{poll: %q}", container+"{vmId}.json"))}
	v.Send(s)
	v.Await(bed.WaitingFor("an answer at " + container + blob))
	store.Put(t, blob, bed.Approval)
	bed.WantSuccess(t, v.Finish())
	bed.WantTokens(t, v.Machine.Metadata, &sim.Identity{})

	s.Public += "timestamp: 1"
	v.Send(s)
	v.Await(bed.WaitingFor("an earlier wait of this step took it", "Write a new answer"))
	v.WantMarks("after")
	store.Put(t, blob, bed.Approval) // the same text, under a new ETag
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("after", "after")

	s.Public = strings.Replace(s.Public, ".json", ".json"+store.SAS(t, blob, time.Hour), 1)
	bed.WantSteps(t, v.Deploy(s), "gate: Skipped", "after: Skipped")
}

func TestAzureSeesSuccessFromReportSuccessAfterOn(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Send(bed.Settings{Public: `
reportSuccessAfter: first
steps: [{name: first, run: 'mark; hold'}, {name: gate, wait: {}}, {name: last, run: 'exit 7'}]`})
	v.AwaitMarks("first")
	v.Await(bed.WaitingFor(`Step "first"`))
	v.Release()
	v.Await(sim.Final)
	awaitSteps := func(starts ...string) (s status.Status) {
		bed.Eventually(t, func() error {
			s = v.Await(sim.Final)
			if bed.WantSuccess(t, s); !bed.StepsAre(starts...)(s) {
				return fmt.Errorf("the status is still %s", bed.ShowStatus(s))
			}
			return nil
		})
		return s
	}
	awaitSteps("first: Succeeded", "gate: Running", "last: Pending")
	v.WantCommand(3, "afterboot signal gate", "status")

	bed.Must(t, v.Agent.Reboot(t.Context()))
	if s, err := v.Agent.Status(); err != nil || s.State != status.Success {
		t.Fatalf("after a reboot: %v, %s", err, bed.ShowStatus(s))
	}
	v.WantCommand(0, "has its answer", "signal", "gate")
	v.AwaitIdle(0)
	if last := awaitSteps("first: Succeeded", "gate: Succeeded", "last: Failed").Substatus[2]; last.State != status.Error || last.Code != int(failure.CommandFailed) {
		t.Errorf("the failed step shows as %+v", last)
	}
	v.WantCommand(1, "exited with status 7", "status")
}

func TestTheExampleReceiverAdmitsOnlyANodeThatSigns(t *testing.T) {
	t.Parallel()
	example, program := filepath.Join(bed.Checkout(t), "examples", "receiver"), filepath.Join(t.TempDir(), "receiver")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program, example)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	s := bed.Settings{Public: exampleFile(t, "receiver/settings.yaml"), Protected: exampleFile(t, "receiver/protected.yaml")}
	words := strings.Fields(s.Protected)
	secret := words[len(words)-1]

	// The tests have a network of their own, so the example's ports are free.
	receiver := exec.CommandContext(t.Context(), program)
	receiver.Env = []string{"SIGNING_SECRET=" + secret}
	bed.Must(t, receiver.Start())
	t.Cleanup(func() { _ = receiver.Wait() }) // the end of the test's context has killed it

	v := bed.NewVM(t)
	v.Send(bed.Settings{Public: s.Public, Protected: strings.Replace(s.Protected, secret, "whsec_d3Jvbmc=", 1)})
	v.Await(bed.WaitingFor("NotifyFailed", "401"))
	final := v.Deploy(s)
	bed.WantSuccess(t, final)
	bed.WantInOrder(t, bed.ShowStatus(final), "by the callback: admitted", "The inventory has admitted this node")

	s.Public = strings.Replace(s.Public, `listen: ":8443"`, "", 1) + "timestamp: 1"
	final = v.Deploy(s)
	bed.WantSuccess(t, final)
	bed.WantInOrder(t, bed.ShowStatus(final), "by the reply to the notification: admitted")
}

func exampleFile(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join(bed.Checkout(t), "examples", name))
	bed.Must(t, err)
	return string(content)
}
