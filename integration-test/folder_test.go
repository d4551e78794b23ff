//go:build integration

package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// These tests are about a step's folder.

func (v vm) folder(step string, names ...string) string {
	return v.machine.Path(stateOnly, "work", step, filepath.Join(names...))
}

// wantInFolder checks the names of all files there, but for the script's own.
func (v vm) wantInFolder(step string, want ...string) {
	v.t.Helper()
	got := slices.DeleteFunc(filesUnder(v.t, v.folder(step)), func(name string) bool { return strings.HasPrefix(name, ".") })
	if diff := cmp.Diff(want, got); diff != "" {
		v.t.Fatalf("in the folder of %s (-want +got):\n%s", step, diff)
	}
}

// stampsUnder has the content and the time of each file below dir.
func stampsUnder(t *testing.T, dir string) map[string]string {
	stamps := map[string]string{}
	for _, name := range filesUnder(t, dir) {
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
			content, _ := os.ReadFile(filepath.Join(dir, name))
			stamps[name] = fmt.Sprint(string(content), " ", info.ModTime())
		}
	}
	return stamps
}

func release(t *testing.T, files ...string) []byte {
	tree := fstest.MapFS{}
	for _, name := range files {
		tree[name] = &fstest.MapFile{Data: []byte(strings.Join(files, " ")), Mode: fs.FileMode(0o644)}
	}
	return []byte(tarGz(t, tree))
}

func TestAFolderLosesOnlyWhatAfterbootPutThere(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	store.put("v1.deb", []byte("1"))
	store.put("v2.deb", []byte("2"))
	store.put("v1.tgz", release(t, "app/old.so", "app/edited.conf", "docs/old.txt"))
	store.put("v2.tgz", release(t, "app/new.so"))
	settings := func(version, secret string) sections {
		s := store.steps(`[{name: db, secrets: S, files: [URL/` + version + `.deb, {uri: URL/` + version + `.tgz, extract: true}],
			run: 'mkdir -p data; echo row >>data/table; echo row >>app/log; echo mine >>app/edited.conf'}]`)
		s.protected = "secrets: {S: " + secret + "}"
		return s
	}
	wantSuccess(t, v.deploy(settings("v1", "first-value")))
	wantSuccess(t, v.deploy(settings("v1", "second-value")))
	wantSuccess(t, v.deploy(settings("v2", "second-value")))
	v.wantInFolder("db", "app", "app/edited.conf", "app/log", "app/new.so", "data", "data/table", "v2.deb")
	if table, _ := os.ReadFile(v.folder("db", "data/table")); string(table) != "row\nrow\nrow\n" {
		t.Errorf("three runs left %q", table)
	}
}

func TestTheFolderOfAStepThatDoesNotRunStaysAsItIs(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	store.put("v1.tgz", release(t, "app/server", "app/v1"))
	store.put("v2.tgz", release(t, "app/server", "app/v2"))
	// The check needs the new files, what the script wrote, and the folder's own path.
	settings := func(version string) sections {
		return store.steps(`[{name: db, files: [{uri: URL/` + version + `.tgz, extract: true}], run: 'mark; pwd -P >app/home; mkdir -m 700 data; touch data/table',
			check: 'test "$(echo app/v*)" = app/` + version + ` && grep -q ` + version + ` app/server && test "$(cat app/home)" = "$(pwd -P)" &&
			test "$(find data -type f) $(stat -c %a data)" = "data/table 700"'}]`)
	}
	wantSuccess(t, v.deploy(settings("v1")))
	before := stampsUnder(t, v.folder("db"))
	for _, version := range []string{"v1", "v2", "v2", "v1"} {
		wantSuccess(t, v.deploy(settings(version)))
		v.wantMarks("db")
		if diff := cmp.Diff(before, stampsUnder(t, v.folder("db"))); diff != "" {
			t.Fatalf("after %s (-before +after):\n%s", version, diff)
		}
	}
}

func TestAProbeSeesTheFolderAsItsScriptLeftIt(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	store.put("app.conf", []byte("no"))
	store.put("setup.bin", nil)
	settings := store.steps(`[{name: a, files: [URL/app.conf, URL/setup.bin], reboot: after,
		run: 'mark; sed -i s/no/yes/ app.conf; rm setup.bin', verify: grep -q yes app.conf}]`)
	v.send(settings)
	v.awaitPowerRequest()
	wantSuccess(t, v.reboot())
	wantSuccess(t, v.deploy(settings))
	v.wantMarks("a")
	v.wantInFolder("a", "app.conf")
}

func TestAStepThatIsFoundInPlaceHasItsFiles(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	store.putJob("#!/bin/sh\n")
	wantSuccess(t, v.deploy(store.steps("[{name: get, files: URL/job.sh, run: mark, check: ./job.sh}, {name: use, run: ../get/job.sh}]")))
	v.wantMarks()
}

func TestAFreshStartEmptiesAWorkDirButNotOneOnADataDisk(t *testing.T) {
	t.Parallel()
	for how, startAfresh := range map[string]func(vm){
		"an image": func(v vm) { bed.Must(v.t, v.machine.NewVMID()) },
		"clean":    func(v vm) { v.wantCommand(0, "", "clean") },
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			v.mountDisk("data", 0)
			deployBoth := func() {
				for _, dir := range []string{"opt", "data"} {
					wantSuccess(t, v.deploy(sections{public: fmt.Sprintf(
						"workDir: /%s\nsteps: [{name: %[1]s, run: 'mark; touch done', check: test -e done}]", dir)}))
				}
			}
			deployBoth()
			startAfresh(v)
			deployBoth()
			v.wantMarks("opt", "data", "opt")
		})
	}
}

func TestAVerifyGetsItsFilesEvenIfTheyHaveGone(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	store.putJob("#!/bin/sh\n")
	settings := store.steps("[{name: a, files: URL/job.sh, run: mark, verify: ./job.sh}]")
	wantSuccess(t, v.deploy(settings))
	for _, gone := range []string{v.folder("a", "job.sh"), v.folder("a")} {
		bed.Must(t, os.RemoveAll(gone))
		wantSuccess(t, v.deploy(settings))
	}
	v.wantMarks("a")
}

func TestRemovalLeavesWhatScriptsWroteAndANewInstallationFindsIt(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	store.putJob("")
	settings := store.steps(`[{name: db, files: URL/job.sh, run: 'if [ -e table ]; then mark found; fi; touch table'},
		{name: tidy, files: URL/job.sh, run: 'true'}]`)
	wantSuccess(t, v.deploy(settings))
	bed.Must(t, v.agent.Remove(t.Context()))
	if diff := cmp.Diff([]string{".", "work", "work/db", "work/db/table"}, filesUnder(t, v.machine.Path(stateOnly))); diff != "" {
		t.Errorf("removal left (-want +got):\n%s", diff)
	}
	wantSuccess(t, v.deploy(settings))
	v.wantMarks("found")
}

func TestEachCustomScriptCommandStartsInAnEmptyFolder(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	for range 2 {
		wantSuccess(t, v.deploy(sections{public: "commandToExecute: test ! -e left && touch left"}))
	}
}

func TestAFolderChangesHandsWithItsStep(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	apply := func(keys string) string {
		g.WriteFile("/etc/job.yaml", "steps: [{name: a, run: 'touch by-$(id -un)', "+keys+"}]")
		g.Run(guestHandlerDir + "/bin/afterboot apply /etc/job.yaml")
		return g.Run("cd /var/lib/afterboot/work/a; echo $(stat -c %U .) *")
	}
	for _, c := range []struct{ keys, want string }{
		{"user: nobody", "nobody by-nobody"},
		{"user: daemon, check: test -e by-nobody", "nobody by-nobody"},
		{"user: root", "root by-nobody by-root"},
	} {
		if got := apply(c.keys); got != c.want {
			t.Fatalf("with %s the owner and the files are %q, want %q", c.keys, got, c.want)
		}
	}
}
