//go:build integration

package integration

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/containers"
	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// testdata/format-N/CASE/state is /var/lib/afterboot as a build of that format left it. It is never
// edited or recorded again: if a build cannot pass with it, that build would set fleets running.
// A new format gets a copy of the folder without the states, which -record then writes.
var record = flag.Bool("record", false, "write the states that the present format's fixtures lack")

// storedCase says how far a fixture's settings had come, and what is left of them.
type storedCase struct {
	reach  func(storedVM) // while recording
	resume func(storedVM)
}

var storedCases = map[string]storedCase{
	"steps": {
		reach: func(v storedVM) { v.await(waitingFor("afterboot signal gate")) },
		resume: func(v storedVM) {
			v.wantCommand(0, "", "signal", "gate")
			v.wantToEndWith("last")
			v.send(v.settings)
			v.wantToEndWith("last", "tolerated") // a new request tries what failed again
			if s := v.finish(); !strings.Contains(s.Message, "10 skipped") || bed.Exists(v.machine.Path("opt/tool")) {
				v.t.Errorf("more than that has run: %s", showStatus(s))
			}
		},
	},
	"rebooting": {
		reach: func(v storedVM) { v.awaitPowerRequest() },
		resume: func(v storedVM) {
			v.wantToEndWith("last")
			v.send(v.settings)
			v.wantToEndWith("last")
		},
	},
	"guarded": {
		reach: func(v storedVM) { wantSuccess(v.t, v.finish()) },
		resume: func(v storedVM) {
			v.wantToEndWith()
			v.send(v.settings)
			v.wantToEndWith()

			edit := strings.NewReplacer("\n    rerunAfter: database", "", "touch made", "touch made again", `echo "$TOKEN"`, "true").Replace
			v.send(sections{public: edit(v.settings.public), protected: "secrets: {TOKEN: rotated-since}"})
			v.wantToEndWith("database", "unlisted")
			v.wantInFolder("mkfs", "job.sh", "made")
			if table, _ := os.ReadFile(v.folder("database", "data/table")); string(table) != "row\nrow\n" {
				v.t.Errorf("two runs left %q", table)
			}
		},
	},
	"custom-script": {
		reach:  func(v storedVM) { wantSuccess(v.t, v.finish()) },
		resume: func(v storedVM) { v.wantToEndWith() },
	},
	"node": {
		reach: func(v storedVM) { wantSuccess(v.t, v.finish()) },
		resume: func(v storedVM) {
			v.wantToEndWith()
			v.send(sections{public: "kubernetes: {hold: cordon}\nsteps: [{name: first, run: mark}, {name: added, run: mark; hold}]"})
			v.awaitMarks("added")
			if v.node.State().Spec.Unschedulable {
				v.t.Error("the node was serving, and is held again")
			}
		},
	},
}

func TestStateOfEveryFormatOpensAndNoFinishedStepRunsAgain(t *testing.T) {
	t.Parallel()
	registry := containers.StartRegistry(t, t.TempDir())
	tokens := registry.ForACR(t)
	for format := 1; format <= checkpoint.Format; format++ {
		for name, c := range storedCases {
			t.Run(fmt.Sprint(format, " ", name), func(t *testing.T) {
				t.Parallel()
				dir, r := fmt.Sprint("testdata/format-", format), registries{registry, tokens}
				state := filepath.Join(dir, name, "state")
				if *record && format == checkpoint.Format && !bed.Exists(state) {
					v := newStoredVM(t, r, dir, name)
					v.send(v.settings)
					c.reach(v)
					bed.Must(t, v.machine.PowerCut())
					copyState(t, v.machine.Path("var/lib/afterboot"), state, v.machine.Root, "$ROOT")
				}
				v := newStoredVM(t, r, dir, name)
				copyState(t, state, v.machine.Path("var/lib/afterboot"), "$ROOT", v.machine.Root)
				v.send(v.settings)
				c.resume(v)
			})
		}
	}
}

func TestStateOfTheFirstFormatTellsABackupFromAnImage(t *testing.T) {
	t.Parallel()
	const dir = "testdata/format-1"
	registry := containers.StartRegistry(t, t.TempDir())
	r := registries{registry, registry.ForACR(t)}
	onAnotherVM := func(machineIDWritten time.Time) status.Status {
		v := newStoredVM(t, r, dir, "guarded")
		copyState(t, dir+"/guarded/state", v.machine.Path("var/lib/afterboot"), "$ROOT", v.machine.Root)
		bed.Must(t, v.machine.RestoreFromBackup())
		bed.Must(t, os.Chtimes(v.machine.Path(sim.MachineIDFile), machineIDWritten, machineIDWritten))
		return v.deploy(sections{public: "steps: [{name: once, run: mark, when: once}]"})
	}
	wantFailure(t, onAnotherVM(time.Now().Add(-time.Hour)), failure.StateRestored)
	wantSteps(t, onAnotherVM(time.Now().Add(time.Hour)), "once: Succeeded")
}

// storedVM is the VM on which a fixture was recorded, in a later boot.
type storedVM struct {
	vm
	node     member
	settings sections
}

func newStoredVM(t *testing.T, r registries, dir, name string) storedVM {
	v := storedVM{vm: newVM(t)}
	public, err := os.ReadFile(filepath.Join(dir, name, "public.yaml"))
	bed.Must(t, err)
	protected, _ := os.ReadFile(filepath.Join(dir, name, "protected.yaml")) // not all have one
	v.settings = sections{string(public), string(protected)}
	if strings.Contains(v.settings.public, "kubernetes:") {
		v.node = newMember(t, v.machine.Root)
		v.node.join()
		v.node.Register()
	}
	if strings.Contains(v.settings.public, containers.ACRHost) {
		r.Push(t, "fixture:1", storedImage(t, filepath.Join(dir, "image")))
	}

	// The URLs are part of the request, so a proxy serves them as they are.
	acr, err := sim.NewACR(v.machine.Metadata, r.Authority, r.tokens)
	bed.Must(t, err)
	hosts := http.NewServeMux()
	hosts.Handle("/", acr)
	hosts.Handle("acct.blob.core.windows.net/", sim.NewStorage(os.DirFS(filepath.Join(dir, "blobs")), v.machine.Metadata))
	proxy := sim.NewProxy(sim.ProxyConfig{Authority: r.Authority, Serves: func(*url.URL) bool { return true }, Handler: hosts})
	t.Cleanup(proxy.Close)
	bed.Must(t, os.WriteFile(v.machine.Path("ca.pem"), r.Authority.PEM(), 0o644))
	bed.Must(t, os.WriteFile(v.machine.Path(sim.VMIDFile), []byte("11111111-2222-3333-4444-555555555555\n"), 0o644))
	v.machine.Env = []string{
		"HTTPS_PROXY=" + proxy.URL, "SSL_CERT_FILE=" + v.machine.Path("ca.pem"),
		"PATH=" + v.machine.Path("sim/bin") + ":" + v.machine.Path("usr/local/bin") + ":/usr/bin:/bin",
	}
	return v
}

// storedImage is kept as files, since another compressor would give it another digest.
func storedImage(t *testing.T, dir string) v1.ImageIndex {
	if *record && !bed.Exists(dir) {
		path, err := layout.Write(dir, empty.Index)
		bed.Must(t, err)
		for _, architecture := range []string{"amd64", "arm64"} {
			image := containers.Image(t, architecture, containers.Layer(t, "tool=1"))
			bed.Must(t, path.AppendImage(image, layout.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture})))
		}
	}
	index, err := layout.ImageIndexFromPath(dir)
	bed.Must(t, err)
	return index
}

func (v storedVM) wantToEndWith(marks ...string) {
	v.t.Helper()
	if s := v.finish(); s.State != status.Success {
		v.t.Fatal(showStatus(s))
	}
	v.wantMarks(marks...)
}

// copyState copies the files but for the runner, links and the room set aside, and gives the machine's root another name in them.
func copyState(t *testing.T, from, to, oldRoot, newRoot string) {
	bed.Must(t, fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.HasPrefix(path, "bin/") || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		content, err := os.ReadFile(filepath.Join(from, path))
		bed.Must(t, err)
		bed.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(to, path)), 0o755))
		return os.WriteFile(filepath.Join(to, path), bytes.ReplaceAll(content, []byte(oldRoot), []byte(newRoot)), 0o644)
	}))
}
