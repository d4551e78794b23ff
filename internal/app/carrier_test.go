package app_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
)

const (
	grace    = 30 * time.Second
	patience = 88 * time.Minute
)

// A process lives until its test says "carrier-gone", or "gone-" and its Born. Only etc/ lasts.
func (m *vm) Alive(id host.ProcessID) bool { return !m.has("carrier-gone") && !m.has("gone-"+id.Born) }
func (*vm) EndLastAtShutdown() error       { return nil }
func (m *vm) Lasts(file string) bool       { return strings.HasPrefix(file, m.Path("etc")) }

func (m *vm) touch(name string) { m.set(func() { m.files[name] = true }) }

// submitFrom puts the settings into a folder, and applies them as a carrier of this kind does.
func (m *vm) submitFrom(kind host.CarrierKind, dir, public, protected string) (int, host.Carrier, error) {
	boot, _ := m.BootID()
	c := host.Carrier{Kind: kind, Name: "the carrier", Boot: boot, Patience: patience}
	if kind == host.Extension {
		c.Grace = grace
	}
	files := &request.Files{Public: m.Path(dir + "/public"), Protected: m.Path(dir + "/protected")}
	m.must(os.MkdirAll(m.Path(dir), 0o700))
	m.writeSettings(files.Public, public)
	m.writeSettings(files.Protected, protected)
	id, err := m.app().Submit(m.t.Context(), request.Request{Files: files, Carrier: &c})
	return id, c, err
}

// carry returns when the carrier is let go, by which time its files have been deleted.
func (m *vm) carry(kind host.CarrierKind, public string) (report.Report, report.HandOver) {
	m.t.Helper()
	id, c, err := m.submitFrom(kind, "download", public, "")
	m.must(err)
	m.must(os.RemoveAll(m.Path("download")))
	r, why, err := m.app().Carry(m.t.Context(), id, c, func(report.Report) {})
	m.must(err)
	return r, why
}

func (m *vm) expectObserved(state report.State) {
	m.t.Helper()
	r, err := m.app().Observe()
	if m.must(err); r.State != state {
		m.t.Fatalf("the run is %s, want %s: %s", r.State, state, r.Headline())
	}
}

func TestWhenACarrierIsLetGo(t *testing.T) {
	const waiting = `{"deadline":"20s","steps":[{"name":"a","wait":{}}]}`
	for name, c := range map[string]struct {
		kind     host.CarrierKind
		settings string
		state    report.State
		why      report.HandOver
		after    time.Duration
	}{
		"success":                          {host.Extension, steps("a run=sleep_20s"), report.Succeeded, "", 20 * time.Second},
		"a long step under cloud-init":     {host.CloudInit, steps("a run=sleep_20s"), report.Succeeded, "", 20 * time.Second},
		"failure":                          {host.Extension, steps("a run=exit_7", "b reboot=after"), report.Failed, "", 0},
		"a reboot that is not required":    {host.Extension, steps("a reboot=ifRequired"), report.Succeeded, "", 0},
		"a reboot that is not allowed":     {host.Extension, with(`"maxReboots":0`, "a reboot=after"), report.Failed, "", 0},
		"reportSuccessAfter":               {host.Extension, with(`"reportSuccessAfter":"a"`, "a", "b run=sleep_1m"), report.Running, report.AfterSuccess, 0},
		"cloud-init, by itself":            {host.CloudInit, steps("a waitFor=cloud-init"), report.Running, report.BeforeWait, 0},
		"cloud-init, by an extension":      {host.Extension, with(`"deadline":"20s"`, "a waitFor=cloud-init"), report.Failed, "", 20 * time.Second},
		"a path, under cloud-init":         {host.CloudInit, steps("a waitFor=/later"), report.Running, report.BeforeWait, 10 * time.Second},
		"an answer, under cloud-init":      {host.CloudInit, waiting, report.Running, report.BeforeWait, 10 * time.Second},
		"an answer, under an extension":    {host.Extension, waiting, report.Failed, "", 20 * time.Second},
		"a retry's pause under cloud-init": {host.CloudInit, steps("a run=exit_1_on_1 retries=1 retryDelay=20s"), report.Succeeded, "", 20 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				began := time.Now()
				r, why := m.carry(c.kind, c.settings)
				if took := time.Since(began); r.State != c.state || why != c.why || took < c.after || took > c.after+time.Second {
					m.t.Errorf("after %s it is %s with hand-over %q, want %s with %q after %s: %s", took, r.State, why, c.state, c.why, c.after, r.Headline())
				}
			})
		})
	}
}

func TestACarrierIsLetGoBeforeItsTimeIsUp(t *testing.T) {
	test(t, func(m *vm) {
		id, c, err := m.submitFrom(host.Extension, "download", steps("a run=sleep_1m", "b"), "")
		m.must(err)
		c.Patience = 20 * time.Second
		began := time.Now()
		_, why, err := m.app().Carry(m.t.Context(), id, c, func(report.Report) {})
		if m.must(err); why != report.BeforeLimit || time.Since(began).Round(time.Second) != c.Patience {
			m.t.Errorf("the hand-over is %q after %s", why, time.Since(began))
		}
		m.settle()
		m.expectRan("a", "b")
	})
}

func TestCloudInitIsLetGoToJoinTheNodeThatIsToBeReleased(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.fail(failure.KubernetesUnavailable)
		if r, why := m.carry(host.CloudInit, with(cordon, "a")); why != report.BeforeWait {
			m.t.Fatalf("the hand-over is %q: %s", why, r.Headline())
		}
		m.cluster.fail(0)
		m.settle()
		m.expectObserved(report.Succeeded)
	})
}

func TestTheKubeletStaysHeldThroughAHandOver(t *testing.T) {
	test(t, func(m *vm) {
		r, _ := m.carry(host.CloudInit, with(`"kubernetes":{"hold":"kubelet"}`, "a waitFor=cloud-init"))
		if !strings.Contains(r.Headline(), "The node is held.") {
			m.t.Errorf("the carrier is told: %s", r.Headline())
		}
		m.expectRan("+kubelet")
		m.touch("cloud-init")
		m.settle()
		m.expectRan("a", "-kubelet")
	})
}

func TestEveryKindOfRebootWaitsForTheCarrierThenForItsStatus(t *testing.T) {
	for name, c := range kindsOfReboot {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				if _, why := m.carry(host.Extension, c.settings); why != report.BeforeReboot {
					m.t.Fatalf("the hand-over is %q", why)
				}
				time.Sleep(2 * grace)
				m.touch("carrier-gone")
				time.Sleep(grace - time.Second)
				m.expectRan(c.before...)
				if m.ShuttingDown() || m.has("reboot-required") {
					m.t.Fatal("the reboot came before the carrier's status could be uploaded")
				}
				if time.Sleep(2 * time.Second); m.has("reboot-required") {
					m.restart(0)
				}
				time.Sleep(bootTime + time.Second)
				m.expectRan(c.after...)
				m.expectObserved(report.Succeeded)
			})
		})
	}
}

func TestARebootWaitsForCloudInitWhicheverTheCarrier(t *testing.T) {
	for _, kind := range []host.CarrierKind{host.CloudInit, host.Extension} {
		t.Run(string(kind), func(t *testing.T) {
			test(t, func(m *vm) {
				m.touch("cloud-init-at-work")
				m.carry(kind, steps("a reboot=after", "b reboot=after", "c"))
				m.touch("carrier-gone")
				time.Sleep(2 * grace)
				m.expectRan("a")
				m.put("cloud-init-at-work", false)
				time.Sleep(2*bootTime + time.Second) // the second reboot has no carrier to wait for
				m.expectRan("boot", "b", "boot", "c")
			})
		})
	}
}

func TestACarrierThatNeverEndsOnlyDelaysTheReboot(t *testing.T) {
	test(t, func(m *vm) {
		m.carry(host.CloudInit, steps("a reboot=after", "b"))
		time.Sleep(14 * time.Minute)
		m.expectRan("a")
		time.Sleep(2 * time.Minute)
		m.expectRan("boot", "b")
	})
}

func TestAPersonsApplyDoesNotBringACarriersRebootForward(t *testing.T) {
	for name, settings := range map[string]string{"the same settings": steps("a reboot=after"), "newer ones": steps("a reboot=after", "b")} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.carry(host.CloudInit, steps("a reboot=after"))
				m.apply(settings, "")
				time.Sleep(time.Minute)
				m.expectRan("a")
			})
		})
	}
}

func TestOnlyTheLatestSettingsOfACarrierAreKept(t *testing.T) {
	test(t, func(m *vm) {
		for _, revision := range []string{"1", "2", "3", "4"} {
			m.carry(host.Extension, steps("a", "b when=everyBoot revision="+revision))
		}
		m.restart(0)
		m.settle()
		m.expectRan("a", "b", "b", "b", "b", "boot", "b")
		// The settings before the last may still have been in force when those arrived.
		if copies, _ := filepath.Glob(m.Path("state/checkpoint/settings/*")); len(copies) < 1 || len(copies) > 2 {
			m.t.Errorf("the copies are %q", copies)
		}
	})
}

func TestASecretThatACarrierBringsIsNeverCopied(t *testing.T) {
	const canary = "canary0123456789abcdef"
	plain := steps("a when=everyBoot")
	for name, c := range map[string]struct{ public, protected string }{
		"a secret's text":    {plain, "secrets: {A: {keyVault: 'https://v.vault.azure.net/secrets/a'}, B: " + canary + "}"},
		"a registry's login": {plain, "registries: {r.example.com: {username: u, password: " + canary + "}}"},
		"protected steps":    {"", steps("a when=everyBoot revision=" + canary)},
		"a public SAS":       {steps("a when=everyBoot revision=https://a.example.com/b?sig=" + canary), ""},
		"a proxy's password": {with(`"proxy":"http://u:`+canary+`@127.0.0.1:1"`, "a when=everyBoot"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				_, _, err := m.submitFrom(host.Extension, "download", c.public, c.protected)
				if !failure.Has(err, failure.SettingsUnreadable) || !strings.Contains(err.Error(), "keeps no copy") || strings.Contains(err.Error(), canary) {
					m.t.Fatalf("in a folder that will go, the answer is: %v", err)
				}
				m.expectObserved(report.Failed)

				m.set(func() { m.shuttingDown = true }) // so that no runner starts, and asks a vault
				_, _, err = m.submitFrom(host.Extension, "etc", c.public, c.protected)
				m.must(err)
				files, _ := filepath.Glob(m.Path("state/checkpoint/[a-z]*"))
				copies, _ := filepath.Glob(m.Path("state/checkpoint/settings/*"))
				for _, path := range append(files, copies...) {
					text, _ := os.ReadFile(path)
					unsealed, _ := m.store().ReadCopy(path)
					if strings.Contains(string(text)+string(unsealed), canary) {
						m.t.Errorf("%s holds the secret", path)
					}
				}
			})
		})
	}
}

func TestKeyVaultReferencesAreKeptWithoutTheirComments(t *testing.T) {
	test(t, func(m *vm) {
		m.set(func() { m.shuttingDown = true }) // so that no runner starts, and asks the vault
		_, _, err := m.submitFrom(host.Extension, "download", "# none\n", "")
		if !failure.Has(err, failure.SettingsInvalid) {
			m.t.Fatalf("empty settings give: %v", err)
		}
		_, _, err = m.submitFrom(host.Extension, "download", steps("a secrets=A"),
			"managedIdentity: {}\nsecrets: {A: {keyVault: 'https://v.vault.azure.net/secrets/a'}} # was hunter2")
		m.must(err)
		var kept strings.Builder
		copies, _ := filepath.Glob(m.Path("state/checkpoint/settings/*"))
		for _, path := range copies {
			text, err := m.store().ReadCopy(path)
			m.must(err)
			kept.Write(text)
		}
		if kept := kept.String(); !strings.Contains(kept, "v.vault.azure.net/secrets/a") || strings.Contains(kept, "hunter2") {
			m.t.Errorf("what is kept is %s", kept)
		}
	})
}

func TestUninstallLeavesAnExtensionsMachineAlone(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		m.carry(host.Extension, steps("a"))
		if err := m.app().Uninstall(m.t.Context()); err == nil || !strings.Contains(err.Error(), "remove the extension") {
			m.t.Errorf("the answer is: %v", err)
		}
		m.expectObserved(report.Succeeded)
	})
}
