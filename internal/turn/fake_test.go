package turn

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/store"
)

var (
	errDown    = &retry.Obstacle{Failure: failure.New(failure.DownloadFailed, "Wait.", "read tcp 10.0.0.4:50412->10.0.0.5:443: reset")}
	errRefused = failure.New(failure.AccessDenied, "Give it the role.", "it was refused")
)

var ownTurn = Need{Own: true}

// fakeStore is a store in memory whose clock is years from the machines'.
type fakeStore struct {
	mu            sync.Mutex
	content       []byte
	version       int
	reads, writes int
	// readErr and writeErr fail a call before it has an effect.
	readErr, writeErr error
	// losesAnswers has a write land and then fail.
	losesAnswers bool
	// delays has a write fail, and keeps it in late.
	delays bool
	late   func() error
}

func (f *fakeStore) set(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
}

func (f *fakeStore) now() time.Time { return time.Now().AddDate(20, 0, 0).Truncate(time.Second) }

func (f *fakeStore) Read(context.Context) (Version, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reads++
	if f.readErr != nil {
		return Version{}, troubleWith(f, f.readErr)
	}
	return Version{Content: f.content, Tag: strconv.Itoa(f.version), Date: f.now()}, nil
}

func (f *fakeStore) Replace(_ context.Context, tag string, content []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	write := func() error {
		if tag != strconv.Itoa(f.version) {
			return ErrConflict
		}
		if string(content) != string(f.content) { // as with a ConfigMap
			f.version++
		}
		f.content = content
		return nil
	}
	f.writes++
	switch {
	case f.writeErr != nil:
		return troubleWith(f, f.writeErr)
	case f.delays:
		f.late = write
		return troubleWith(f, errDown)
	case f.losesAnswers:
		_ = write()
		return troubleWith(f, errDown)
	}
	return write()
}

func (f *fakeStore) Name(context.Context) string { return "vm" }
func (f *fakeStore) String() string              { return "the fake" }
func (f *fakeStore) Close()                      {}

func (f *fakeStore) calls() (reads, writes int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reads, f.writes
}

// want checks the holders, each as "ID STATE CHANGE".
func (f *fakeStore) want(t *testing.T, want string) {
	t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	doc, err := decode(f.content)
	must(t, err)
	var holders []string
	for _, h := range rollOf(f, doc.Holders, f.now()).Holders {
		holders = append(holders, h.ID+" "+string(h.State)+" "+h.Change)
	}
	if got := strings.Join(holders, ", "); got != want {
		t.Fatalf("the store has %q, want %q", got, want)
	}
}

// machine is a Keeper that can be opened again on the same disk.
type machine struct {
	*Keeper
	t *testing.T
}

// newMachine wants the store "main", and knows no other.
func newMachine(t *testing.T, id string, limit int, main Store) *machine {
	dir := t.TempDir()
	state, err := store.Create(store.Home{StateDir: dir, RunDir: dir}.Place(listname.Default), id)
	must(t, err)
	m := &machine{t: t}
	m.open(Config{State: state, VM: id, Wanted: &Address{Blob: "main"}, Limit: limit, Connect: func(Address) Store { return main }})
	t.Cleanup(func() { m.Close() })
	return m
}

func (m *machine) open(config Config) {
	var err error
	m.Keeper, err = Open(config)
	must(m.t, err)
}

// restart is a new pass, with the settings as edit leaves them.
func (m *machine) restart(edit func(*Config)) {
	m.Close()
	config := m.Config
	if edit != nil {
		edit(&config)
	}
	m.open(config)
}

func (m *machine) begin(change Change) {
	m.t.Helper()
	must(m.t, m.Take(m.t.Context(), change, ownTurn))
	must(m.t, m.Use())
}

func (m *machine) unblocked(why *failure.Error) { m.t.Errorf("%s is blocked: %v", m.VM, why) }

// succeed is a success at the change of the machine's latest turn.
func (m *machine) succeed() { m.succeedAt(m.read().Claims["main"].Change) }

func (m *machine) succeedAt(change Change) { must(m.t, m.Succeed(m.t.Context(), change, m.unblocked)) }

func (m *machine) fail() { must(m.t, m.Stop(m.t.Context(), m.unblocked)) }

func (m *machine) wantRefusal(change Change, code failure.Code, phrase string) {
	m.t.Helper()
	if err := m.Take(m.t.Context(), change, ownTurn); !failure.Has(err, code) || !strings.Contains(err.Error(), phrase) {
		m.t.Fatalf("%s: got %v, want %s with %q", m.VM, err, code, phrase)
	}
}

func ignore(*failure.Error) {}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
