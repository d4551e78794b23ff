//go:build linux

package linux

import (
	"os"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/host"
)

func TestAnExtensionsGraceFollowsTheAgentsPeriod(t *testing.T) {
	for conf, want := range map[string]time.Duration{
		"":                                  30 * time.Second,
		"# Extensions.GoalStatePeriod=60\n": 30 * time.Second,
		"Extensions.GoalStatePeriod=soon\n": 30 * time.Second,
		"Logs.Verbose=n\nExtensions.GoalStatePeriod = 12 # slower\n": time.Minute,
	} {
		m := newMachine(host.Env{rootVariable + "=" + t.TempDir()})
		if err := os.Mkdir(m.Path("/etc"), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(m.Path("/etc/waagent.conf"), []byte(conf), 0o644); err != nil {
			t.Fatal(err)
		}
		if c, err := m.FindCarrier(host.Extension); err != nil || c.Grace != want {
			t.Errorf("%q: got %+v, %v; want a grace of %s", conf, c, err, want)
		}
	}
}

func TestAProcessIsNotTakenForAnEarlierOneWithItsNumber(t *testing.T) {
	this, _ := inspect(os.Getpid())
	m, self := newMachine(nil), this.id()
	if self.PID != os.Getpid() || !m.Alive(self) || m.Alive(host.ProcessID{PID: self.PID, Born: "0"}) {
		t.Errorf("process %d is known as %+v", os.Getpid(), self)
	}
}
