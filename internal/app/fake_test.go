package app_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/sirupsen/logrus"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/app"
	"github.com/afterboot/afterboot/internal/control"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
	"github.com/afterboot/afterboot/status"
)

// vm is a machine with a service manager, in a synctest bubble. Its state is real files; its scripts are only acted out:
//
//	exit N [on ATTEMPT]   sleep DURATION   echo TEXT   reboot   touch NAME   test NAME
//	say TEXT, which is noted among what ran   output KEY, whose value is the boot's number   hang if NAME
type vm struct {
	host.Machine // for what is not acted out

	t   *testing.T
	dir string

	mu           sync.Mutex
	id           string
	version      string // of the system, if a test has set it
	boots        int
	runners      []context.CancelFunc
	running      sync.WaitGroup
	ran          []string
	files        map[string]bool
	shuttingDown bool
	refuseReboot bool
	flushError   error
	onFlush      func()
	onRemoveTree func()
	sequence     int
	provisioned  time.Time // zero if that is not known
	cluster      cluster
	turns        turns
	storage      storage
}

func test(t *testing.T, body func(*vm)) {
	t.Parallel()
	var skipped bool // which a bubble does not pass on
	defer func() {
		if skipped {
			t.SkipNow()
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		defer func() { skipped = t.Skipped() }()
		m := &vm{t: t, dir: t.TempDir(), id: "vm-1", files: map[string]bool{}, sequence: -1}
		m.Machine = native.Machine(host.Env{"AFTERBOOT_ROOT=" + m.dir})
		m.cluster.vm = m
		defer m.stop()
		body(m)
	})
}

func (m *vm) app() app.App {
	a := app.On(m, m.cluster.connect)
	a.TurnStores = m.turns.connect
	a.Outputs = m.storage.connect
	return a
}

func (m *vm) store() *store.Store {
	s, err := store.Open(m.app().Place, "vm-1")
	m.must(err)
	return s
}

func (m *vm) set(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func get[T any](m *vm, read func() T) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return read()
}

func (m *vm) put(name string, there bool) { m.set(func() { m.files[name] = there }) }

func (m *vm) has(name string) bool { return get(m, func() bool { return m.files[name] }) }

func (m *vm) VMID() (string, error) { return get(m, func() string { return m.id }), nil }
func (m *vm) BootID() (string, error) {
	return "boot-" + strconv.Itoa(get(m, func() int { return m.boots })), nil
}
func (m *vm) Path(path string) string      { return filepath.Join(m.dir, path) }
func (m *vm) StateDir() string             { return m.Path("state") }
func (m *vm) RunDir() string               { return m.Path("run") }
func (m *vm) LogDir() string               { return m.Path("log") }
func (m *vm) Uptime() time.Duration        { return bootTime }
func (m *vm) RebootRequired(host.Env) bool { return m.has("reboot-required") }
func (m *vm) ShuttingDown() bool           { return get(m, func() bool { return m.shuttingDown }) }
func (m *vm) CloudInitFinished() bool      { return true }
func (m *vm) CloudInitAtWork() bool        { return m.has("cloud-init-at-work") }
func (m *vm) Uninstall() error             { m.stop(); return nil }
func (m *vm) ResumesAtBoot() bool          { return m.has("service-manager") }
func (m *vm) Replaced() bool               { return false }
func (m *vm) CanRunPrograms() error        { return nil }
func (m *vm) EndLeftovers()                {}

func (m *vm) ManagerBetweenCommands() bool { return false }

func (m *vm) SetPoller(on bool) error { m.put("poller", on); return nil }

// Inspect takes any folder, as that of a test is under one that all users may write to.
func (m *vm) Inspect(path string) (host.Target, error) {
	file, err := os.Open(path)
	return host.Target{Type: host.PlainFile, Content: file}, err
}

func (m *vm) Install() error           { m.put("installed", true); return nil }
func (m *vm) InstalledVersion() string { return "1.10.0" }

func (m *vm) ProvisionedAt() (time.Time, bool) {
	at := get(m, func() time.Time { return m.provisioned })
	return at, !at.IsZero()
}

func (m *vm) RemoveTree(dir string) error {
	if hook := get(m, func() func() { return m.onRemoveTree }); hook != nil {
		hook()
	}
	if m.has("mount") && strings.HasPrefix(m.Path("state/work/a"), dir) {
		return errors.New("something is mounted there")
	}
	return m.Machine.RemoveTree(dir)
}

func (m *vm) LookupUser(name string) (host.User, error) {
	if name == "nobody-at-all" {
		return host.User{}, errors.New("there is no such account")
	}
	return host.User{Name: "root", Home: "/root", UID: os.Geteuid()}, nil
}

func (m *vm) FlagReboot() error {
	m.set(func() { m.files["reboot-required"] = true })
	return nil
}

func (m *vm) Flush() error {
	if m.onFlush != nil {
		m.onFlush()
	}
	return m.flushError
}

func (m *vm) FindRuntime(settings.Runtime, bool, host.Env) (host.Runtime, error) {
	return nil, errors.ErrUnsupported
}

func (m *vm) Awaited(condition string) string {
	condition = asInTests(condition)
	if m.has(condition) {
		return ""
	}
	return condition + " to exist"
}

func (m *vm) HeldPackageLock() string {
	if m.has("apt-at-work") {
		return "the package lock /lock (held by apt-get)"
	}
	return ""
}

func (m *vm) StartRunner() error {
	if m.ShuttingDown() {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	m.set(func() { m.runners = append(m.runners, cancel) })
	m.running.Go(func() {
		_ = m.app().Run(ctx, func(store.Place, request.Request) (logrus.FieldLogger, func()) {
			log := logrus.New()
			log.SetOutput(io.Discard)
			return log, func() {}
		})
	})
	return nil
}

func (m *vm) Reboot(host.Env) error {
	if get(m, func() bool { return m.refuseReboot }) {
		return errors.New("access denied")
	}
	m.set(func() { m.shuttingDown = true })
	go m.restart(0)
	return nil
}

const bootTime = 20 * time.Second

// restart ends the boot, and starts another after the machine has been off for a while.
func (m *vm) restart(off time.Duration) {
	m.stop()
	m.forgetMemory()
	time.Sleep(off + bootTime)
	m.set(func() {
		m.boots++
		m.shuttingDown, m.files["reboot-required"] = false, false
		m.ran = append(m.ran, "boot")
	})
	_ = m.StartRunner()
}

// boot restarts the machine, waits for the end, and checks what ran.
func (m *vm) boot(want ...string) {
	m.t.Helper()
	m.restart(0)
	m.settle()
	m.expectRan(append([]string{"boot"}, want...)...)
}

// crash ends the runner and its step, and starts it again as systemd does.
func (m *vm) crash() {
	m.stop()
	m.must(m.StartRunner())
}

func (m *vm) stop() {
	for _, cancel := range get(m, func() []context.CancelFunc { return m.runners }) {
		cancel()
	}
	m.running.Wait()
}

func (m *vm) Run(ctx context.Context, c host.Command) (host.Exit, error) {
	script := string(c.Script)
	if !strings.HasPrefix(script, "test ") {
		m.set(func() { m.ran = append(m.ran, c.Env.Get("AFTERBOOT_STEP")) })
	}
	for line := range strings.SplitSeq(script, ";") {
		verb, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch verb {
		case "exit":
			code, attempt, only := strings.Cut(rest, " on ")
			if !only || attempt == c.Env.Get("AFTERBOOT_ATTEMPT") {
				n, err := strconv.Atoi(code)
				return host.Exit{Code: n}, err
			}
		case "sleep":
			d, _ := time.ParseDuration(rest)
			select {
			case <-ctx.Done():
				return host.Exit{}, context.Cause(ctx)
			case <-time.After(d):
			}
		case "echo":
			fmt.Fprintln(c.Stdout, os.Expand(rest, c.Env.Get))
		case "say":
			m.set(func() { m.ran = append(m.ran, os.Expand(rest, c.Env.Get)) })
		case "output":
			boots := get(m, func() int { return m.boots })
			m.must(os.WriteFile(c.Env.Get(host.OutputVariable), fmt.Appendf(nil, "%s=%d\n", rest, boots), 0o600))
		case "hang":
			if m.has(strings.TrimPrefix(rest, "if ")) {
				<-ctx.Done()
				return host.Exit{}, context.Cause(ctx)
			}
		case "reboot":
			_ = m.Reboot(nil)
		case "touch":
			m.set(func() { m.files[rest] = true })
		case "test":
			if !m.has(rest) {
				return host.Exit{Code: 1}, nil
			}
		}
	}
	return host.Exit{}, nil
}

// The rest plays the guest agent.

func (m *vm) agent(sequence int) *request.Agent {
	return &request.Agent{
		Sequence: sequence, CertDir: m.dir, StatusFile: status.Path(m.dir, sequence),
		SettingsFile: filepath.Join(m.dir, strconv.Itoa(sequence)+".settings"),
	}
}

// send delivers public settings under the next sequence number.
func (m *vm) send(public string) {
	m.t.Helper()
	m.sendFile([]byte(`{"runtimeSettings":[{"handlerSettings":{"publicSettings":` + m.forThisSystem(public) + `}}]}`))
}

func (m *vm) sendFile(content []byte) {
	m.t.Helper()
	m.sequence++
	m.must(os.WriteFile(m.agent(m.sequence).SettingsFile, content, 0o600))
	m.enable()
}

func (m *vm) enable() {
	m.t.Helper()
	_, err := m.app().Submit(m.t.Context(), request.Request{Agent: m.agent(m.sequence)})
	if errors.Is(err, control.ErrUnreported) {
		m.t.Fatal(err)
	}
}

// apply hands settings over as `afterboot apply` does.
func (m *vm) apply(public, protected string) int {
	m.t.Helper()
	files := &request.Files{Public: m.Path("public.json"), Protected: m.Path("protected.json")}
	m.writeSettings(files.Public, public)
	m.writeSettings(files.Protected, protected)
	id, err := m.app().Submit(m.t.Context(), request.Request{Files: files})
	m.must(err)
	return id
}

func (m *vm) writeSettings(path, settings string) {
	m.t.Helper()
	m.must(native.WritePrivate(path, []byte(m.forThisSystem(settings))))
}

// pauseAndEnable is what the agent does around an upgrade.
func (m *vm) pauseAndEnable() {
	m.t.Helper()
	m.must(m.app().Pause(m.t.Context()))
	m.enable()
}

func (m *vm) rerun(name string) {
	m.t.Helper()
	_, err := m.app().Rerun(m.t.Context(), name)
	m.must(err)
}

func (m *vm) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// settle lets more time pass than any request can take.
func (m *vm) settle() { time.Sleep(24 * time.Hour) }

func (m *vm) status(sequence int) status.Status {
	m.t.Helper()
	synctest.Wait()
	s, err := status.Read(m.agent(sequence).StatusFile)
	m.must(err)
	return s
}

// expect checks the latest status. A code of zero is success.
func (m *vm) expect(code failure.Code, texts ...string) {
	m.t.Helper()
	state := status.Error
	if code == 0 {
		state = status.Success
	}
	m.expectState(state, code, texts...)
}

func (m *vm) expectState(state status.State, code failure.Code, texts ...string) {
	m.t.Helper()
	s := m.status(m.sequence)
	if s.State != state || s.Code != int(code) {
		m.t.Fatalf("status is %s with code %d, want %s with code %d: %s", s.State, s.Code, state, code, s.Message)
	}
	for _, text := range texts {
		if !strings.Contains(s.Message, text) {
			m.t.Errorf("status %q lacks %q", s.Message, text)
		}
	}
}

// expectRan checks what has run, and each boot, since it was last called.
func (m *vm) expectRan(want ...string) {
	m.t.Helper()
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	if diff := cmp.Diff(want, m.ran, cmpopts.EquateEmpty()); diff != "" {
		m.t.Fatalf("what ran (-want +got):\n%s", diff)
	}
	m.ran = nil
}

// update sends settings, waits for the end, and checks what ran.
func (m *vm) update(public string, want ...string) {
	m.t.Helper()
	m.send(public)
	m.settle()
	m.expectRan(want...)
}

// steps builds settings from steps written as `name key=value key=value`, with _ for a space.
func steps(list ...string) string { return with("", list...) }

func with(keys string, list ...string) string {
	for i, step := range list {
		words := strings.Fields(step)
		list[i] = fmt.Sprintf(`{"name":%q`, words[0])
		if !strings.Contains(step, " run=") && !strings.Contains(step, " wait=") {
			words = append(words, "run=true")
		}
		for _, word := range words[1:] {
			key, value, _ := strings.Cut(word, "=")
			list[i] += fmt.Sprintf(`,%q:%q`, key, strings.ReplaceAll(value, "_", " "))
		}
		list[i] += "}"
	}
	if keys != "" {
		keys += ","
	}
	return `{` + keys + `"steps":[` + strings.Join(list, ",") + `]}`
}

// expectStep checks one substatus of the latest status.
func (m *vm) expectStep(name string, state status.State, text string) {
	m.t.Helper()
	all := m.status(m.sequence).Substatus
	at := slices.IndexFunc(all, func(sub status.Substatus) bool { return sub.Name == name })
	if at < 0 || all[at].State != state || !strings.Contains(all[at].Message, text) {
		m.t.Errorf("step %q is not %s with %q: %+v", name, state, text, all)
	}
}
