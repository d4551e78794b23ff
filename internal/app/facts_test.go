package app_test

import (
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
)

// These tests are about what facts mean for a machine that takes turns.

func (m *vm) setVersion(version string) { m.set(func() { m.version = version }) }

func (m *vm) System() fact.Values {
	facts := m.Machine.System()
	if version := get(m, func() string { return m.version }); version != "" {
		facts[fact.OSVersion] = version
	}
	return facts
}

func TestWhatFollowsFromChangedFactsAtABootWaitsForItsTurn(t *testing.T) {
	test(t, func(m *vm) {
		m.setVersion("22.04")
		m.update(`{`+rollout+`,"steps":[
			{"name":"new","if":{"os.version":"24.*"},"run":"true","reboot":"after"},
			{"name":"mount","when":"everyBoot","env":{"V":"{{ os.version }}"},"run":"true"}]}`, "mount")
		m.turns.occupy()
		m.setVersion("24.04")
		m.boot("mount")
		m.expect(failure.TurnPending)

		m.turns.vacate()
		m.settle()
		m.expectRan("new", "boot", "mount")
		m.expect(0)
		m.expectHolders("")
	})
}

func TestAStalledUpdateLeavesTheBootStepsTheirFactsAndOutputs(t *testing.T) {
	const (
		disk  = `{"name":"disk","when":"everyBoot","run":"output device"}`
		mount = `{"name":"mount","when":"everyBoot","env":{"D":"{{ steps.disk.device }} {{ os.version }}"},"run":"say $D"`
		conf  = `{"name":"conf","env":{"D":"{{ steps.disk.device }}"},"run":"say $D"}`
		added = `{"name":"added","run":"true"}`
	)
	list := func(steps ...string) string { return `{` + rollout + `,"steps":[` + strings.Join(steps, ",") + `]}` }
	for name, update := range map[string]string{
		"it adds a step":        list(disk, mount+"}", conf, added),
		"it leaves out the one": list(disk, mount+`,"if":{"os.version":"20*"}}`, conf, added),
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.setVersion("22.04")
				m.update(list(disk, mount+"}", conf), "disk", "mount", "0 22.04", "conf", "0")
				m.turns.occupy()
				m.park(update)
				m.setVersion("24.04")
				m.restart(0)
				time.Sleep(time.Minute)
				m.expectRan("boot", "disk", "mount", "1 24.04", "conf", "1")
			})
		})
	}
}

func TestAnOutputAtABootStartsNoNewStepOutsideATurn(t *testing.T) {
	test(t, func(m *vm) {
		m.update(`{`+rollout+`,"steps":[{"name":"disk","when":"everyBoot","run":"output device"},
			{"name":"format","if":{"steps.disk.device":"1"},"run":"true"}]}`, "disk")
		m.turns.occupy()
		m.restart(0)
		time.Sleep(time.Minute)
		m.expectRan("boot", "disk")
		m.turns.vacate()
		m.settle()
		m.expectRan("format")
	})
}
