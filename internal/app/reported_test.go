package app_test

import (
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

func TestALaterBootHasADeadlineAsFarAsReportSuccessAfter(t *testing.T) {
	for waits, code := range map[string]failure.Code{"a": failure.DeadlineExceeded, "c": 0} {
		t.Run(waits, func(t *testing.T) {
			test(t, func(m *vm) {
				list := map[string]string{"a": "a", "c": "c"}
				list[waits] += " when=everyBoot waitFor=/run/ready"
				m.put("/run/ready", true)
				m.update(with(`"reportSuccessAfter":"b","deadline":"10s"`, list["a"], "b", list["c"]), "a", "b", "c")
				m.put("/run/ready", false)
				m.restart(0)
				time.Sleep(time.Minute)
				m.put("/run/ready", true)
				m.settle()
				m.expect(code)
			})
		})
	}
}

func TestALaterBootReportsNoSuccessThatTheRequestNeverReached(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(`"reportSuccessAfter":"b","deadline":"10s"`, "a when=everyBoot", "b run=sleep_1h continueOnError=true", "c"), "a", "b")
		m.boot("a")
		m.enable()
		m.settle()
		m.expect(failure.DeadlineExceeded)
	})
}

func TestTimeAfterTheReportCountsAgainstNoDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		event func(*vm)
		ran   []string
	}{
		"crash":     {(*vm).crash, []string{"warm"}},
		"power cut": {func(m *vm) { m.restart(0) }, []string{"boot", "mount", "warm"}},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.update(with(`"reportSuccessAfter":"mount","deadline":"30s"`, "mount when=everyBoot", "warm when=everyBoot run=sleep_1m"), "mount", "warm")
				m.restart(0)
				time.Sleep(50 * time.Second)
				m.expectRan("boot", "mount", "warm")
				c.event(m)
				m.settle()
				m.expectRan(c.ran...)
				m.expect(0)
			})
		})
	}
}

func TestALaterStepsDeferredRebootLeavesTheReportStanding(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(`"reportSuccessAfter":"a","reboots":"defer","deadline":"10s"`, "a", "z when=everyBoot reboot=ifRequired run=sleep_2s"), "a", "z")
		m.restart(0)
		m.put("reboot-required", true)
		time.Sleep(5 * time.Second)
		m.pauseAndEnable()
		time.Sleep(time.Minute)
		m.expect(0)
	})
}

func TestAHoldThatIsRefusedAfterTheReportLeavesItStanding(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(with(cordon+`,"reportSuccessAfter":"a"`, "a", "join run=sleep_10s"))
		time.Sleep(2 * time.Second)
		m.cluster.fail(failure.KubernetesDenied)
		m.settle()
		m.restart(0)
		m.settle()
		m.enable()
		m.expect(0, "as far as", "KubernetesDenied")
	})
}

func TestAFailureOfAStepThatTheReportCoveredIsAnError(t *testing.T) {
	for name, last := range map[string]string{"after the run": "c", "during it": "c wait={}"} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.put("disk", true)
				m.send(with(`"reportSuccessAfter":"b"`, "a when=everyBoot run=sleep_2s;test_disk", "b", last))
				time.Sleep(3 * time.Second)
				m.put("disk", false)
				m.restart(0)
				m.settle()
				m.expect(failure.CommandFailed)
				m.rerun("a")
				time.Sleep(time.Second)
				m.expectState(status.Transitioning, 0)
				m.settle()
				m.expect(failure.CommandFailed)
			})
		})
	}
}
