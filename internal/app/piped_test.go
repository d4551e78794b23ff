package app_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/internal/vmkey"
)

// The folder run is memory, unless a test says "run-on-disk". A reboot takes the copies of settings from there.
func (*vm) RunDirKey() (vmkey.Key, error) { return nil, nil }

func (m *vm) InMemory(string) bool { return !m.has("run-on-disk") }

func (m *vm) forgetMemory() {
	for _, path := range slices.Concat(m.glob("run/lists/*/settings"), m.glob("run/lists/*/undo.key")) {
		_ = os.RemoveAll(path)
	}
}

func (m *vm) glob(pattern string) []string {
	paths, _ := filepath.Glob(m.Path(pattern))
	return paths
}

const (
	agentDir = "var/lib/waagent"
	// useToken ends a step that prints the secret.
	useToken = " secrets=TOKEN run=echo_$TOKEN"
	byPerson = host.CarrierKind("")
)

func (m *vm) addCertificate() *sim.Tenant {
	tenant, err := sim.NewTenant()
	m.must(err)
	m.must(os.MkdirAll(m.Path(agentDir), 0o700))
	m.must(tenant.WriteFiles(m.Path(agentDir)))
	return tenant
}

func (m *vm) removeKey(tenant *sim.Tenant) {
	m.must(os.Remove(filepath.Join(m.Path(agentDir), tenant.Thumbprint()+".prv")))
}

// piped is one `afterboot apply --protected -`, which can be repeated.
type piped struct {
	list   listname.Name
	by     host.CarrierKind
	public string
	token  string
}

func (p piped) submit(m *vm) (id int, carrier *host.Carrier, err error) {
	if p.by != byPerson {
		boot, _ := m.BootID()
		carrier = &host.Carrier{Kind: p.by, Name: "the carrier", Boot: boot, Patience: patience}
		carrier.Deployment = fmt.Sprintf("%x", sha256.Sum256([]byte(p.public+p.token)))
	}
	files := &request.Files{Public: m.Path("piped.json"), Protected: request.StandardInput, Input: "secrets: {TOKEN: " + p.token + "}"}
	m.writeSettings(files.Public, p.public)
	defer os.Remove(files.Public)
	env := host.Env{"AFTERBOOT_PROTECTED=" + files.Input, "PROTECTED=" + files.Input}
	id, err = m.app().For(p.list).Submit(m.t.Context(), request.Request{Files: files, Carrier: carrier, Env: env})
	return id, carrier, err
}

// apply waits for the end, and checks what ran.
func (p piped) apply(m *vm, want ...string) {
	m.t.Helper()
	_, _, err := p.submit(m)
	m.must(err)
	m.settle()
	m.expectRan(want...)
	if found := m.filesWith(p.token); len(found) > 0 {
		m.t.Errorf("the secret is in %q", found)
	}
}

func (p piped) expectRefusal(m *vm, code failure.Code, text string) {
	m.t.Helper()
	_, _, err := p.submit(m)
	if !failure.Has(err, code) || !strings.Contains(err.Error(), text) {
		m.t.Fatalf("got %v, want %s with %q", err, code, text)
	}
	m.settle()
	m.expectRan()
}

func (m *vm) filesWith(text string) (found []string) {
	m.must(filepath.WalkDir(m.dir, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
			found = append(found, path)
		}
		return err
	}))
	return found
}

func newPiped(by host.CarrierKind, public string) piped {
	return piped{list: listname.Default, by: by, public: public, token: "first-secret-0001"}
}

func (m *vm) expectWaiting(state report.State, texts ...string) {
	m.t.Helper()
	m.expectList(listname.Default, state, append(texts, "Waiting for the protected settings", "SecretsGone")...)
}

func TestPipedSecretsOutlastRebootsUnderACertificate(t *testing.T) {
	test(t, func(m *vm) {
		m.touch("carrier-gone")
		m.touch("run-on-disk")
		m.addCertificate()
		newPiped(host.Extension, steps("each when=everyBoot"+useToken, "a reboot=after", "b"+useToken)).apply(m, "each", "a", "boot", "each", "b")
		for _, path := range m.glob("state/checkpoint/settings/*") {
			content, err := m.app().Place.ReadCopy(path)
			if m.must(err); strings.Contains(string(content), "first-secret") {
				m.t.Errorf("the state alone opens %s", content)
			}
		}
		m.addCertificate() // a rotation leaves the older key
		m.boot("each")
		m.expectList(listname.Default, report.Succeeded)
	})
}

func TestACertificateWithoutAKeyIsPassedOver(t *testing.T) {
	test(t, func(m *vm) {
		m.removeKey(m.addCertificate())
		p := newPiped(byPerson, steps("a when=everyBoot"+useToken))
		p.expectRefusal(m, failure.SettingsInvalid, "no certificate")
		m.addCertificate()
		p.apply(m, "a")
		m.boot("a")
	})
}

func TestAKeyThatHasGoneIsAwaitedAndThenTheSettingsAre(t *testing.T) {
	test(t, func(m *vm) {
		tenant := m.addCertificate()
		p := newPiped(byPerson, steps("a", "b when=everyBoot"+useToken))
		p.apply(m, "a", "b")

		m.removeKey(tenant)
		m.restart(0)
		time.Sleep(time.Minute)
		m.expectWaiting(report.Succeeded, "not finished", tenant.Thumbprint())
		m.must(tenant.WriteFiles(m.Path(agentDir)))
		m.settle()
		m.expectRan("boot", "b")

		m.removeKey(tenant)
		m.boot()
		m.expectList(listname.Default, report.Failed, "Failed (SecretsGone)", tenant.Thumbprint(), "Repeat the same")
		m.addCertificate()
		p.apply(m, "b")
		m.boot("b")
		m.expectList(listname.Default, report.Succeeded)
	})
}

func TestARunWaitsForACarrierToBringItsSecretsAgain(t *testing.T) {
	for _, kind := range []host.CarrierKind{host.Pod, host.Application} {
		t.Run(string(kind), func(t *testing.T) {
			test(t, func(m *vm) {
				p := newPiped(kind, with(cordon+`,"deadline":"1m"`, "a run=sleep_50s reboot=after", "b secrets=TOKEN run=sleep_20s"))
				p.apply(m, "+cordon", "a", "boot")
				m.expectWaiting(report.Running)
				m.boot()
				m.expectWaiting(report.Running)
				p.apply(m, "b", "-cordon")
				m.expectList(listname.Default, report.Succeeded, "2 ran")
			})
		})
	}
}

func TestAListThatWaitsForItsSecretsKeepsTheNodeAndHoldsUpNoOther(t *testing.T) {
	test(t, func(m *vm) {
		p := newPiped(host.Pod, with(cordon, "a reboot=after", "b"+useToken))
		p.apply(m, "+cordon", "a", "boot")
		m.applyTo("other", with(cordon, "c reboot=after", "d"))
		m.settle()
		m.expectRan("c", "boot", "d")
		m.expectList("other", report.Succeeded)
		m.expectWaiting(report.Running)
		p.apply(m, "b", "-cordon")
	})
}

func TestAPodGetsTheResultOfTheBootStepsThatWaitedForIt(t *testing.T) {
	test(t, func(m *vm) {
		p := newPiped(host.Pod, steps("a when=everyUpdate", "b when=everyBoot secrets=TOKEN run=sleep_1m;test_well"))
		m.touch("well")
		p.apply(m, "a", "b")
		for _, want := range []report.State{report.Succeeded, report.Failed, report.Succeeded} {
			m.put("well", want == report.Succeeded)
			m.boot()
			r, err := m.app().Observe()
			if m.must(err); !r.BootStepsLeft || r.Obstacle == nil || r.Obstacle.Code != failure.SecretsGone {
				m.t.Fatalf("before the pod is back: %s", r.Headline())
			}
			id, pod, err := p.submit(m)
			m.must(err)
			r, _, err = m.app().Carry(m.t.Context(), id, *pod, func(report.Report) {})
			if m.must(err); r.State != want || r.BootStepsLeft {
				m.t.Fatalf("want %s, but the pod got: %s", want, r.Headline())
			}
			m.expectRan("b")
		}
	})
}

func TestNewerSettingsTakeOverFromThoseThatWaitForSecrets(t *testing.T) {
	test(t, func(m *vm) {
		p := newPiped(host.Pod, steps("a reboot=after", "b"+useToken))
		p.apply(m, "a", "boot")
		p.token = "second-secret-0002"
		p.apply(m, "b")
		if copies := m.glob("run/lists/default/settings/*"); len(copies) != 1 {
			m.t.Errorf("the copies are %q", copies)
		}
	})
}

func TestSettingsThatHadYetToTakeOverWaitForTheirPodToo(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo(listname.Default, steps("long run=sleep_1m"))
		p := newPiped(host.Pod, with(`"deadline":"10m"`, "b"+useToken))
		_, _, err := p.submit(m)
		m.must(err)
		m.restart(0)
		time.Sleep(20 * time.Minute)
		m.expectRan("long", "boot", "long")
		m.expectWaiting(report.Running)
		p.apply(m, "b")
		m.expectList(listname.Default, report.Succeeded)
	})
}

func TestWithNobodyToComeBackTheStatusAsksForARepeat(t *testing.T) {
	for name, c := range map[string]struct {
		by    host.CarrierKind
		first string
		again []string
	}{
		"a person":                    {byPerson, "a reboot=after", []string{"b"}},
		"a reboot that is unforeseen": {host.Extension, "a run=exit_194_on_1", []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.touch("carrier-gone")
				p := newPiped(c.by, steps(c.first, "b"+useToken))
				p.apply(m, "a", "boot")
				m.expectList(listname.Default, report.Failed, "Failed (SecretsGone)", "Repeat the same `afterboot apply`")
				p.apply(m, c.again...)
				m.expectList(listname.Default, report.Succeeded)
				m.boot()
				m.expectList(listname.Default, report.Succeeded)
			})
		})
	}
}

func TestSecretsThatABootWouldMissAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		by           host.CarrierKind
		public, want string
	}{
		"a person's boot step":       {byPerson, steps("a", "b when=everyBoot"), `step "b" runs at every boot`},
		"an application's boot step": {host.Application, steps("b when=everyBoot"), `step "b" runs at every boot`},
		"an extension's reboot":      {host.Extension, steps("a", "b reboot=after"), `step "b" can reboot`},
		"cloud-init's reboot":        {host.CloudInit, steps("b reboot=ifRequired"), `step "b" can reboot`},
		"a reboot after the result":  {host.Application, with(`"reportSuccessAfter":"a"`, "a", "b reboot=after"), `step "b" can reboot`},
		"a pod on a held kubelet":    {host.Pod, with(`"kubernetes":{"hold":"kubelet"}`, "a"), "keep the pod from coming back"},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				_, _, err := newPiped(c.by, c.public).submit(m)
				if !failure.Has(err, failure.SettingsInvalid) || !strings.Contains(err.Error(), c.want) {
					m.t.Errorf("got %v, want %q", err, c.want)
				}
				m.settle()
				if found := m.filesWith("first-secret"); len(found) > 0 || slices.Contains(get(m, func() []string { return m.ran }), "a") {
					m.t.Errorf("a step has run, or the secret is in %q", found)
				}
			})
		})
	}
}

func TestAProtectedCommandNeedsNoCertificate(t *testing.T) {
	test(t, func(m *vm) {
		files := &request.Files{Public: m.Path("public.json"), Protected: request.StandardInput, Input: `{"commandToExecute": "touch done"}`}
		m.writeSettings(files.Public, "{}")
		_, err := m.app().Submit(m.t.Context(), request.Request{Files: files, Carrier: &host.Carrier{Kind: host.Extension}})
		m.must(err)
		m.settle()
		m.expectList(listname.Default, report.Succeeded)
		if found := m.filesWith("touch done"); !m.has("done") || len(found) > 0 {
			m.t.Errorf("the command has not run, or is in %q", found)
		}
	})
}

func TestOnlyReferencesAreKeptOnADiskWithoutACertificate(t *testing.T) {
	test(t, func(m *vm) {
		m.touch("run-on-disk")
		p := newPiped(byPerson, steps("a when=everyBoot"))
		p.expectRefusal(m, failure.SettingsUnreadable, "is on a disk, not in memory")
		files := &request.Files{Public: m.Path("public.json"), Protected: request.StandardInput, Input: "managedIdentity: {}"}
		m.writeSettings(files.Public, p.public)
		_, err := m.app().Submit(m.t.Context(), request.Request{Files: files})
		m.must(err)
		m.settle()
		m.expectRan("a")
		m.boot("a")
	})
}

func TestAStalledUpdateBootsByItsPredecessorsSecrets(t *testing.T) {
	for name, c := range map[string]struct {
		hasCertificate bool
		newToken       string
		want           []string
	}{
		"encrypted":                   {true, "second-secret-0002", []string{"mount"}},
		"in memory, and sent again":   {false, "first-secret-0001", []string{"mount"}},
		"in memory, and not any more": {false, "second-secret-0002", nil},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				if c.hasCertificate {
					m.addCertificate()
				}
				p := newPiped(host.Pod, with(rollout, "mount when=everyBoot"+useToken))
				p.apply(m, "mount")
				m.turns.occupy()
				p.public = with(rollout, "new", "mount when=everyBoot revision=2"+useToken)
				p.token = c.newToken
				submit := func() {
					_, _, err := p.submit(m)
					m.must(err)
					time.Sleep(time.Minute)
				}
				submit()
				m.restart(0)
				submit()
				m.expectRan(append([]string{"boot"}, c.want...)...)
				if c.want == nil {
					m.expectList(listname.Default, report.Running, "the earlier settings cannot be opened", "in memory only")
				}
			})
		})
	}
}

func TestEachListHasItsOwnSecretsAndTakesThemAway(t *testing.T) {
	for _, folder := range []string{"run/lists/*/settings/*", "state/lists/*/checkpoint/settings/*"} {
		t.Run(folder, func(t *testing.T) {
			test(t, func(m *vm) {
				copiesEach := 1
				if strings.HasPrefix(folder, "state") {
					m.addCertificate()
					copiesEach = 2 // with the public section's
				}
				expectCopies := func(lists int) {
					m.t.Helper()
					if copies := m.glob(folder); len(copies) != lists*copiesEach {
						m.t.Errorf("%d lists have the copies %q", lists, copies)
					}
				}
				lists := map[listname.Name]piped{}
				for _, name := range []listname.Name{"one", "two", "three"} {
					lists[name] = piped{name, host.Pod, steps("a when=everyBoot" + useToken), "secret-of-" + string(name)}
					lists[name].apply(m, "a")
				}
				rotated := lists["one"]
				rotated.token = "another-secret"
				rotated.apply(m, "a")
				expectCopies(3)

				m.must(m.app().For("one").Remove(m.t.Context()))
				expectCopies(2)
				m.must(m.app().For("two").Clean(m.t.Context()))
				expectCopies(1)
				m.restart(0)
				lists["three"].apply(m, "boot", "a")
			})
		})
	}
}

func TestAListThatWaitsForItsSecretsCanBeCleaned(t *testing.T) {
	test(t, func(m *vm) {
		newPiped(host.Pod, steps("a when=everyBoot"+useToken)).apply(m, "a")
		m.boot()
		if _, err := m.app().Rerun(m.t.Context(), "a"); !failure.Has(err, failure.SecretsGone) {
			m.t.Errorf("rerun gives %v", err)
		}
		m.must(m.app().Clean(m.t.Context()))
		m.expectList(listname.Default, report.Pending)
	})
}
