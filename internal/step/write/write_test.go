package write_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/internal/step/write"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// top is what the tests' paths, which start with a slash, have before that on this system.
var top = native.Pick("", "C:")

var paths = regexp.MustCompile(`(^|[\s{])(/\w)`)

// onSystem puts top before each path in a text.
func onSystem(text string) string { return paths.ReplaceAllString(text, "${1}"+top+"$2") }

// bench is a step on a machine of its own.
type bench struct {
	*write.Action
	t           *testing.T
	root, cache string
}

func newBench(t *testing.T, files, token string) bench {
	t.Helper()
	s, err := settings.Parse(settings.Sections{
		Public: []byte("steps: [{name: conf, write: " + onSystem(files) + "}]"), OS: settings.OS(runtime.GOOS),
		Protected: fmt.Appendf(nil, "secrets: {TOKEN: %q}", token),
	})
	must(t, err)
	machine, metadata := native.Machine(host.Env{"AFTERBOOT_ROOT=" + t.TempDir()}), identity.NewService(host.Env{}.Get)
	b := bench{t: t, root: machine.Path(top + "/"), cache: t.TempDir()}
	must(t, os.MkdirAll(b.root, 0o755))
	client := web.Outside(s, host.Env{}.Get, machine.Authorities)
	t.Cleanup(client.Close)
	b.Action = &write.Action{
		Machine: machine, Step: s.Steps[0], Facts: fact.Values{"vm.location": "westeurope"},
		Fetcher: fetch.New(fetch.Config{Machine: machine, Settings: s, CacheDir: b.cache, Web: client, Metadata: metadata}),
		Secrets: vault.New(vault.Config{Settings: s, Metadata: metadata}),
	}
	return b
}

func (b bench) inputs() plan.Inputs {
	b.t.Helper()
	inputs, err := b.Resolve(b.t.Context(), true, nil)
	must(b.t, err)
	return inputs
}

func prepared(t *testing.T, files string) bench {
	t.Helper()
	b := newBench(t, files, "hunter2-hunter2")
	b.inputs()
	must(t, b.Prepare(t.Context(), nil))
	return b
}

func (b bench) run(ctx context.Context) (log string, err error) {
	var out strings.Builder
	err = b.Run(ctx, step.Attempt{Stdout: &out, Describe: func(string, *failure.Error) {}})
	return out.String(), err
}

func (b bench) wantRun(want string) {
	b.t.Helper()
	if log, err := b.run(b.t.Context()); err != nil || log != onSystem(want) {
		b.t.Fatalf("Run logged %q and gave %v, want %q", log, err, want)
	}
	must(b.t, b.probe())
}

func (b bench) probe() error {
	return b.Probe(b.t.Context(), step.Check(b.Step), plan.FolderNew, step.Attempt{})
}

func (b bench) wantAmiss(cause string) {
	b.t.Helper()
	if err := b.probe(); !failure.Has(err, failure.CheckFailed) || err.Error() != onSystem(cause) {
		b.t.Fatalf("the probe gave %v, want %q", err, cause)
	}
}

func (b bench) wantFile(path, content string, mode fs.FileMode) fs.FileInfo {
	b.t.Helper()
	got, err := os.ReadFile(b.root + path)
	must(b.t, err)
	info, err := os.Lstat(b.root + path)
	must(b.t, err)
	if string(got) != content || info.Mode() != native.Pick(mode, 0o666) {
		b.t.Errorf("%s has %q and mode %v, want %q and %v", path, got, info.Mode(), content, mode)
	}
	os.SameFile(info, info) // on Windows only this reads the file's id
	return info
}

func TestFactsAndSecretsAreFilledIn(t *testing.T) {
	b := prepared(t, `{/etc/a: "in {{ vm.location }}, {{ .Other }}", /etc/b: "token={{ secrets.TOKEN }}", /etc/c: {content: ""`+native.Pick(`, mode: "0755"`, "")+`}}`)
	b.wantAmiss("/etc/a is missing; /etc/b is missing; /etc/c is missing")
	b.wantRun("Wrote /etc/a, which was missing.\nWrote /etc/b, which was missing.\nWrote /etc/c, which was missing.\n")
	b.wantFile("/etc/a", "in westeurope, {{ .Other }}", 0o644)
	b.wantFile("/etc/b", "token=hunter2-hunter2", 0o600)
	b.wantFile("/etc/c", "", 0o755)
}

func TestOnlyAFileThatDiffersIsNamedAndWritten(t *testing.T) {
	type drift struct {
		drift         func(path string) error
		amiss, logged string
	}
	drifts := []drift{
		{os.Remove, "is missing", "was missing"},
		{func(path string) error { return os.WriteFile(path, []byte("owt"), 0o640) }, "has other content", "had other content"},
		{func(path string) error { return os.Truncate(path, native.Pick[int64](1<<36, 1<<20)) }, "has other content", "had other content"},
	}
	if !native.IsWindows {
		drifts = append(drifts,
			drift{func(path string) error { return os.Chmod(path, 0o644) }, "has mode 0644, not 0640", "had mode 0644, not 0640"},
			drift{func(path string) error { return os.Chmod(path, 0o640|fs.ModeSetuid) }, "has mode 4640, not 0640", "had mode 4640, not 0640"})
	}
	if native.HasSymlinks(t) {
		link := func(path string) error { return errors.Join(os.Rename(path, path+"2"), os.Symlink("b2", path)) }
		drifts = append(drifts, drift{link, "is a symbolic link", "was a symbolic link"})
	}
	for _, c := range drifts {
		b := prepared(t, `{/a: one, /b: {content: two`+native.Pick(`, mode: "0640"`, "")+`}}`)
		b.wantRun("Wrote /a, which was missing.\nWrote /b, which was missing.\n")
		before := b.wantFile("/a", "one", 0o644)

		must(t, c.drift(b.root+"/b"))
		b.wantAmiss("/b " + c.amiss)
		b.wantRun("Wrote /b, which " + c.logged + ".\n")
		b.wantFile("/b", "two", 0o640)
		if !os.SameFile(before, b.wantFile("/a", "one", 0o644)) {
			t.Errorf("/a was replaced when /b %s", c.logged)
		}
	}
}

func TestASecretThatOthersCanReadIsWrittenAgain(t *testing.T) {
	b := prepared(t, `{/key: "{{ secrets.TOKEN }}"}`)
	must(t, os.WriteFile(b.root+"/key", []byte("hunter2-hunter2"), 0o644))
	must(t, os.Chmod(b.root+"/key", 0o644))
	b.wantAmiss("/key " + native.Pick("has mode 0644, not 0600", "is open to others than administrators"))
	b.wantRun("Wrote /key, which " + native.Pick("had mode 0644, not 0600", "was open to others than administrators") + ".\n")
	b.wantRun("")
}

func TestAProbeNamesAFewFilesAndChangesNothing(t *testing.T) {
	b := prepared(t, `{/d/1: x, /d/2: x, /d/3: x, /d/4: x, /d/5: x, /d/6: x, /d/7: x}`)
	b.wantAmiss("/d/1 is missing; /d/2 is missing; /d/3 is missing; /d/4 is missing; /d/5 is missing; and 2 more")
	if made, err := os.ReadDir(b.root); len(made) > 0 || err != nil {
		t.Errorf("the probe made %v, %v", made, err)
	}
}

const noOwners = "settings for Windows name no owner"

// If this test fails, an upgrade would tell every write step that it has changed. Do not update it.
func TestInputsArePinned(t *testing.T) {
	native.NeedsLinux(t, noOwners)
	pin := strings.Repeat("ab", 32)
	b := newBench(t, `{/a: "{{ vm.location }} {{ secrets.TOKEN }}", /b: {uri: "https://example.com/b", sha256: `+pin+`, owner: app, group: adm}}`, "first")
	want := plan.Inputs{
		"content": {"/a", "westeurope \x00TOKEN\x00"}, "mode": {"/a", "0600"}, "owner": {"/b", "app", "adm"},
		"files": {"/b", pin}, "secrets": {"TOKEN", "first"},
	}
	if diff := cmp.Diff(want, b.inputs()); diff != "" {
		t.Error(diff)
	}
}

func TestAnOwnerIsLookedUpOnlyOnceTheStepIsPrepared(t *testing.T) {
	native.NeedsLinux(t, noOwners)
	for key, cause := range map[string]string{"owner": `the user "no-such-name"`, "group": `the group "no-such-name"`} {
		b := newBench(t, "{/a: {content: x, "+key+": no-such-name}}", "unused")
		b.inputs()
		if err := b.Prepare(t.Context(), nil); !failure.Has(err, failure.WriteFailed) || !strings.Contains(err.Error(), "cannot write /a: "+cause) {
			t.Errorf("got %v", err)
		}
	}
}

// withDownload has a text at /a, and a download at /b.
func withDownload(t *testing.T, content string) bench {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content) }))
	t.Cleanup(server.Close)
	return prepared(t, fmt.Sprintf(`{/a: text, /b: {uri: "%s/b.sh", sha256: "%x"}}`, server.URL, sha256.Sum256([]byte(content))))
}

func TestADownloadIsWrittenAsItIs(t *testing.T) {
	content := "\ufeff#!/bin/sh\r\n" + strings.Repeat("{{ secrets.TOKEN }}\r\n", 100_000)
	b := withDownload(t, content)
	b.wantRun("Wrote /a, which was missing.\nWrote /b, which was missing.\n")
	b.wantFile("/b", content, 0o644)
}

func (b bench) wantNothingWritten() {
	b.t.Helper()
	if made, err := os.ReadDir(b.root); len(made) > 0 || err != nil {
		b.t.Errorf("the machine has %v, %v", made, err)
	}
}

func TestADownloadThatChangesInTheCacheKeepsAllFilesOut(t *testing.T) {
	b := withDownload(t, "right")
	cached, _ := filepath.Glob(b.cache + "/sha256-*")
	must(t, os.WriteFile(cached[0], []byte("wrong"), 0o600))
	if _, err := b.run(t.Context()); !failure.Has(err, failure.WriteFailed) || !strings.Contains(err.Error(), onSystem("cannot write /b: its copy in the cache")) {
		t.Errorf("got %v", err)
	}
	b.wantNothingWritten()

	must(t, b.Prepare(t.Context(), nil))
	b.wantRun("Wrote /a, which was missing.\nWrote /b, which was missing.\n")
	b.wantFile("/b", "right", 0o644)
}

func TestARunEndsWithItsContext(t *testing.T) {
	b, shutdown := withDownload(t, "content"), errors.New("shutdown")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(shutdown)
	if _, err := b.run(ctx); !errors.Is(err, shutdown) {
		t.Errorf("got %v", err)
	}
	b.wantNothingWritten()
}

func TestWhatCannotBeReplacedIsFoundBeforeAnythingIsWritten(t *testing.T) {
	b := prepared(t, `{/a/file: x, /b: x}`)
	must(t, os.Mkdir(b.root+"/b", 0o755))
	b.wantAmiss("/a/file is missing; /b cannot be checked: it is a folder")
	_, err := b.run(t.Context())
	if why := failure.From(err); why.Code != failure.WriteFailed || why.Cause != onSystem("cannot write /b: it is a folder") || !strings.Contains(why.Advice, "Correct the path") {
		t.Errorf("got %+v", why)
	}
	must(t, os.Remove(b.root+"/b"))
	b.wantNothingWritten()
}

// A crash can leave one, and the settings may then go back to the content that is in place.
func TestATemporaryFileGoesThoughItsFileIsInPlace(t *testing.T) {
	b := prepared(t, `{/a: x}`)
	b.wantRun("Wrote /a, which was missing.\n")
	before := b.wantFile("/a", "x", 0o644)
	must(t, os.WriteFile(b.root+"/.afterboot-ca978112ca1bbdcafac231b3~", []byte("newer"), 0o644))
	b.wantAmiss("/a has a temporary file beside it")
	b.wantRun("Removed a temporary file beside /a.\n")
	if left, _ := fs.Glob(os.DirFS(b.root), "*"); !slices.Equal(left, []string{"a"}) || !os.SameFile(before, b.wantFile("/a", "x", 0o644)) {
		t.Errorf("the folder has %q, and /a may have been replaced", left)
	}
}
