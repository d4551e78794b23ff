//go:build integration

package steps

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
)

// These tests are about a step's folder.

// stampsUnder has the content and the time of each file below dir.
func stampsUnder(t *testing.T, dir string) map[string]string {
	stamps := map[string]string{}
	for _, name := range bed.FilesUnder(t, dir) {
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
	return []byte(bed.TarGz(t, tree))
}

func TestAFolderLosesOnlyWhatAfterbootPutThere(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Put("v1.deb", []byte("1"))
	store.Put("v2.deb", []byte("2"))
	store.Put("v1.tgz", release(t, "app/old.so", "app/edited.conf", "docs/old.txt"))
	store.Put("v2.tgz", release(t, "app/new.so"))
	settings := func(version, secret string) bed.Settings {
		s := store.Steps(`[{name: db, secrets: S, files: [URL/` + version + `.deb, {uri: URL/` + version + `.tgz, extract: true}],
			run: 'mkdir -p data; echo row >>data/table; echo row >>app/log; echo mine >>app/edited.conf'}]`)
		s.Protected = "secrets: {S: " + secret + "}"
		return s
	}
	bed.WantSuccess(t, v.Deploy(settings("v1", "first-value")))
	bed.WantSuccess(t, v.Deploy(settings("v1", "second-value")))
	bed.WantSuccess(t, v.Deploy(settings("v2", "second-value")))
	v.WantInFolder("db", "app", "app/edited.conf", "app/log", "app/new.so", "data", "data/table", "v2.deb")
	if table, _ := os.ReadFile(v.StepFolder("db", "data/table")); string(table) != "row\nrow\nrow\n" {
		t.Errorf("three runs left %q", table)
	}
}

func TestTheFolderOfAStepThatDoesNotRunStaysAsItIs(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Put("v1.tgz", release(t, "app/server", "app/v1"))
	store.Put("v2.tgz", release(t, "app/server", "app/v2"))
	// The check needs the new files, what the script wrote, and the folder's own path.
	settings := func(version string) bed.Settings {
		return store.Steps(`[{name: db, files: [{uri: URL/` + version + `.tgz, extract: true}], run: 'mark; pwd -P >app/home; mkdir -m 700 data; touch data/table',
			check: 'test "$(echo app/v*)" = app/` + version + ` && grep -q ` + version + ` app/server && test "$(cat app/home)" = "$(pwd -P)" &&
			test "$(find data -type f) $(stat -c %a data)" = "data/table 700"'}]`)
	}
	bed.WantSuccess(t, v.Deploy(settings("v1")))
	before := stampsUnder(t, v.StepFolder("db"))
	for _, version := range []string{"v1", "v2", "v2", "v1"} {
		bed.WantSuccess(t, v.Deploy(settings(version)))
		v.WantMarks("db")
		if diff := cmp.Diff(before, stampsUnder(t, v.StepFolder("db"))); diff != "" {
			t.Fatalf("after %s (-before +after):\n%s", version, diff)
		}
	}
}

func TestAProbeSeesTheFolderAsItsScriptLeftIt(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Put("app.conf", []byte("no"))
	store.Put("setup.bin", nil)
	settings := store.Steps(`[{name: a, files: [URL/app.conf, URL/setup.bin], reboot: after,
		run: 'mark; sed -i s/no/yes/ app.conf; rm setup.bin', verify: grep -q yes app.conf}]`)
	v.Send(settings)
	v.AwaitPowerRequest()
	bed.WantSuccess(t, v.Reboot())
	bed.WantSuccess(t, v.Deploy(settings))
	v.WantMarks("a")
	v.WantInFolder("a", "app.conf")
}

func TestAStepThatIsFoundInPlaceHasItsFiles(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.PutJob("#!/bin/sh\n")
	bed.WantSuccess(t, v.Deploy(store.Steps("[{name: get, files: URL/job.sh, run: mark, check: ./job.sh}, {name: use, run: ../get/job.sh}]")))
	v.WantMarks()
}

func TestAFreshStartEmptiesAWorkDirButNotOneOnADataDisk(t *testing.T) {
	t.Parallel()
	for how, startAfresh := range map[string]func(bed.VM){
		"an image": func(v bed.VM) { bed.Must(v.T, v.Machine.NewVMID()) },
		"clean":    func(v bed.VM) { v.WantCommand(0, "", "clean") },
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			v.MountDisk("data", 0)
			deployBoth := func() {
				for _, dir := range []string{"opt", "data"} {
					bed.WantSuccess(t, v.Deploy(bed.Settings{Public: fmt.Sprintf(
						"workDir: /%s\nsteps: [{name: %[1]s, run: 'mark; touch done', check: test -e done}]", dir)}))
				}
			}
			deployBoth()
			startAfresh(v)
			deployBoth()
			v.WantMarks("opt", "data", "opt")
		})
	}
}

func TestAVerifyGetsItsFilesEvenIfTheyHaveGone(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.PutJob("#!/bin/sh\n")
	settings := store.Steps("[{name: a, files: URL/job.sh, run: mark, verify: ./job.sh}]")
	bed.WantSuccess(t, v.Deploy(settings))
	for _, gone := range []string{v.StepFolder("a", "job.sh"), v.StepFolder("a")} {
		bed.Must(t, os.RemoveAll(gone))
		bed.WantSuccess(t, v.Deploy(settings))
	}
	v.WantMarks("a")
}

func TestRemovalLeavesWhatScriptsWroteAndANewInstallationFindsIt(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.PutJob("")
	settings := store.Steps(`[{name: db, files: URL/job.sh, run: 'if [ -e table ]; then mark found; fi; touch table'},
		{name: tidy, files: URL/job.sh, run: 'true'}]`)
	bed.WantSuccess(t, v.Deploy(settings))
	bed.Must(t, v.Agent.Remove(t.Context()))
	if diff := cmp.Diff([]string{".", "work", "work/db", "work/db/table"}, bed.FilesUnder(t, v.Machine.Path(bed.StateDir))); diff != "" {
		t.Errorf("removal left (-want +got):\n%s", diff)
	}
	bed.WantSuccess(t, v.Deploy(settings))
	v.WantMarks("found")
}

func TestEachCustomScriptCommandStartsInAnEmptyFolder(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	for range 2 {
		bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "commandToExecute: test ! -e left && touch left"}))
	}
}

func TestAFolderChangesHandsWithItsStep(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	apply := func(keys string) string {
		g.WriteFile("/etc/job.yaml", "steps: [{name: a, run: 'touch by-$(id -un)', "+keys+"}]")
		g.Run(nspawn.HandlerDir + "/bin/afterboot apply /etc/job.yaml")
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
