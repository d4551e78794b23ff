//go:build windows

package windows

import (
	"testing"
	"time"

	"golang.org/x/sys/windows/svc"

	"github.com/afterboot/afterboot/internal/host"
)

// Wine sends no notice of a shutdown, so the test does.
func TestOnlyANoticeOfShutdownTellsEveryProcessOfIt(t *testing.T) {
	for order, want := range map[svc.Cmd]bool{svc.Stop: false, svc.PreShutdown: true, svc.Shutdown: true} {
		env := host.Env{rootVariable + "=" + t.TempDir()}
		requests := make(chan svc.ChangeRequest, 1)
		requests <- svc.ChangeRequest{Cmd: order}
		newSupervisor(env).Execute(nil, requests, make(chan svc.Status, 2))
		if got := newMachine(env).ShuttingDown(); got != want {
			t.Errorf("after control %d, the machine is going down: %t", order, got)
		}
	}
}

func TestOnlyTheStartOfABootWaitsForTheNetwork(t *testing.T) {
	online, offline := func() bool { return true }, func() bool { return false }
	if !awaitsNetwork(time.Minute, offline) || awaitsNetwork(time.Minute, online) || awaitsNetwork(time.Hour, offline) {
		t.Error("it waits at the wrong time")
	}
}
