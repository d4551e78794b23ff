package app_test

import (
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

func TestTheWaitBeforeAScriptEndsAtItsAllowance(t *testing.T) {
	const (
		waits     = "w waitFor=/run/never"
		early     = `"reportSuccessAfter":"a"`
		optional  = waits + " continueOnError=true"
		noLimit   = "without progress"
		ownLimit  = "its timeout of 30s"
		withLimit = " timeout=30s"
	)
	for name, c := range map[string]struct {
		settings string
		after    time.Duration
		text     string
		then     []string
	}{
		"optional":                    {steps("a", optional, "z"), 35 * time.Minute, noLimit, []string{"z"}},
		"optional, with a timeout":    {steps("a", optional+withLimit, "z"), 30 * time.Second, ownLimit, []string{"z"}},
		"no deadline":                 {with(early, "a", waits, "z"), 85 * time.Minute, noLimit, nil},
		"no deadline, with a timeout": {with(early, "a", waits+withLimit, "z"), 30 * time.Second, ownLimit, nil},
		"optional, and no deadline":   {with(early, "a", optional, "z"), 35 * time.Minute, noLimit, []string{"z"}},
		"any other":                   {with(`"deadline":"2h"`, "a", waits+withLimit, "z"), 2 * time.Hour, "the deadline", nil},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(c.settings)
				time.Sleep(c.after - time.Second)
				m.expectRan("a")
				m.expectStep("w", status.Transitioning, "waiting for /run/never")
				time.Sleep(2 * time.Second)
				m.expectRan(c.then...)
				if c.then != nil {
					m.expect(0)
					m.expectStep("w", status.Warning, c.text)
				} else {
					m.expectStep("w", status.Error, c.text)
				}
			})
		})
	}
}

func TestAScriptGetsItsWholeTimeoutAfterAWait(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a waitFor=/run/late timeout=30s continueOnError=true run=sleep_25s"))
		time.Sleep(25 * time.Second)
		m.put("/run/late", true)
		m.settle()
		m.expect(0, "1 ran, 0 skipped.")
	})
}

func TestAWaitStepHasNoAllowance(t *testing.T) {
	test(t, func(m *vm) {
		m.send(`{"steps":[{"name":"w","wait":{},"waitFor":"/run/never","continueOnError":true}]}`)
		m.settle()
		m.expect(failure.DeadlineExceeded)
	})
}

func TestAGuardThatFailsWithoutItsPathIsAskedAgainOnceThatIsThere(t *testing.T) {
	test(t, func(m *vm) {
		settings := steps("mkfs waitFor=/dev/data check=test_/dev/data;test_made run=touch_made")
		m.put("/dev/data", true)
		m.update(settings, "mkfs")
		m.put("/dev/data", false)
		m.send(settings)
		time.Sleep(time.Minute)
		m.put("/dev/data", true)
		m.settle()
		m.expectRan()
		m.expect(0, "1 skipped")
	})
}

func TestABootStepThatHangsKeepsNoOtherFromRunning(t *testing.T) {
	test(t, func(m *vm) {
		m.put("/run/disk", true)
		m.update(steps("mount when=everyBoot waitFor=/run/disk", "firewall when=everyBoot"), "mount", "firewall")
		m.put("/run/disk", false)
		m.boot("firewall")
		m.expect(failure.DeadlineExceeded, `Step "mount"`)
	})
}
