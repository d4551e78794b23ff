package app_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// sendSealed sends protected settings under a new certificate, which the machine has yet to get.
func (m *vm) sendSealed(public, protected string) *sim.Tenant {
	tenant, err := sim.NewTenant()
	m.must(err)
	file, err := tenant.SettingsFile([]byte(m.forThisSystem(public)), []byte(protected))
	m.must(err)
	m.sendFile(file)
	return tenant
}

func (m *vm) loseKey(tenant *sim.Tenant) {
	m.must(os.Remove(filepath.Join(m.dir, tenant.Thumbprint()+".prv")))
}

func TestAMissingKeyIsAwaitedAndANewOneChangesNothing(t *testing.T) {
	test(t, func(m *vm) {
		seal := func(public string) *sim.Tenant {
			tenant := m.sendSealed(public, steps("a when=everyUpdate"))
			time.Sleep(time.Second)
			m.expectState(status.Transitioning, 0, tenant.Thumbprint())
			return tenant
		}
		m.must(seal(`{}`).WriteFiles(m.dir))
		m.settle()
		m.expectRan("a")

		m.sequence-- // as after hibernation
		m.must(seal(`{}`).WriteFiles(m.dir))
		m.settle()
		m.expectRan()
		m.expect(0)

		thumbprint := seal(`{"deadline":"5s"}`).Thumbprint()
		m.settle()
		m.expect(failure.CertificateMissing, thumbprint)
	})
}

func TestAKeyThatIsRotatedAwayLeavesAnAnswerStanding(t *testing.T) {
	for name, then := range map[string]func(*vm){"in force": func(*vm) {}, "after an apply": func(m *vm) { m.apply(steps("b"), "") }} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				tenant := m.sendSealed(`{"deadline":"30s"}`, steps("a"))
				m.must(tenant.WriteFiles(m.dir))
				m.settle()
				then(m)
				m.settle()
				m.loseKey(tenant)
				m.enable()
				m.expect(0)
				m.settle()
				m.expect(0)
			})
		})
	}
}

func TestTheSameSettingsUnderALateCertificateDisturbNoCommand(t *testing.T) {
	for name, c := range map[string]struct {
		public, protected string
		meanwhile         failure.Code
	}{
		"steps":         {`{"deadline":"10s","reportSuccessAfter":"a"}`, steps("a", "long run=sleep_1m"), 0},
		"Custom Script": {`{"deadline":"10s"}`, `{"commandToExecute":"sleep 1m"}`, failure.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.must(m.sendSealed(c.public, c.protected).WriteFiles(m.dir))
				time.Sleep(20 * time.Second)
				m.sequence--
				rotated := m.sendSealed(c.public, c.protected)
				time.Sleep(2 * time.Second)
				m.must(rotated.WriteFiles(m.dir))
				time.Sleep(2 * time.Second)
				m.expect(c.meanwhile)
				m.settle()
				m.expect(0)
			})
		})
	}
}

func TestAKeyThatIsMissingAfterARebootGetsOnlyWhatIsLeftOfTheDeadline(t *testing.T) {
	test(t, func(m *vm) {
		tenant := m.sendSealed(`{"deadline":"1m"}`, steps("a run=sleep_50s reboot=after", "b"))
		m.must(tenant.WriteFiles(m.dir))
		time.Sleep(time.Second)
		m.loseKey(tenant)
		time.Sleep(time.Minute + bootTime + time.Second)
		m.expect(failure.CertificateMissing)
	})
}
