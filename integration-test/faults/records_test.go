//go:build integration

package faults

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// This test knows nothing of the records but their folder. Whichever one is lost, damaged or put back from
// an earlier copy, what follows is the true result or StateUnreadable.

func settingsWithConfig(version string) bed.Settings {
	return bed.Settings{Public: `steps:
- {name: enrol, when: once, run: mark}
- {name: config, run: mark ` + version + `}
- {name: firewall, when: everyBoot, run: 'mark; works'}
- {name: gate, wait: {}}
- {name: kernel, reboot: after, run: mark}
- {name: last, rerunAfter: gate, run: mark}`}
}

// chapters take a machine through its life. Each leaves it with no process.
var chapters = []struct {
	name string
	live func(bed.VM)
	// sequels are what may come next, each from the same disk.
	sequels map[string][]occasion
}{
	{
		name: "in a wait",
		live: func(v bed.VM) {
			v.Send(settingsWithConfig("v1"))
			v.Await(bed.WaitingFor("afterboot signal gate"))
			bed.Must(v.T, v.Machine.Reboot())
		},
		sequels: map[string][]occasion{"a boot": {{do: repeatEnable, marks: "firewall kernel firewall last"}}},
	},
	{
		name: "in a reboot",
		live: func(v bed.VM) {
			repeatEnable(v)
			v.WantCommand(0, "", "signal", "gate")
			v.AwaitPowerRequest()
			bed.Must(v.T, v.Machine.Reboot())
		},
		sequels: map[string][]occasion{"a boot": {{do: repeatEnable, marks: "firewall last"}}},
	},
	{
		name: "after success",
		live: func(v bed.VM) {
			repeatEnable(v)
			bed.WantSuccess(v.T, v.Finish())
		},
		sequels: map[string][]occasion{"an update": {{do: updateTo("v2"), marks: "v2"}, {do: bootAgain, marks: "firewall"}}},
	},
	{
		name: "after an update",
		live: func(v bed.VM) { bed.WantSuccess(v.T, v.Deploy(settingsWithConfig("v2"))) },
		sequels: map[string][]occasion{
			"enable":     {{do: repeatEnable}, {do: updateTo("v2")}},
			"a rollback": {{do: updateTo("v1"), marks: "v1"}},
		},
	},
	{
		name: "after a boot step has failed",
		live: func(v bed.VM) {
			v.Break()
			bed.WantFailure(v.T, v.RebootOnce(), failure.CommandFailed)
		},
		sequels: map[string][]occasion{"enable": {
			{do: repeatEnable, code: failure.CommandFailed},
			{do: bootAgain, code: failure.CommandFailed, marks: "firewall"},
		}},
	},
}

// occasion is something that the agent does, with its true result.
type occasion struct {
	do    func(bed.VM)
	code  failure.Code // 0 for success
	marks string       // those that it adds
}

func repeatEnable(v bed.VM) { bed.Must(v.T, v.Agent.Enable(v.T.Context())) }

func bootAgain(v bed.VM) { bed.Must(v.T, v.Agent.Reboot(v.T.Context())) }

func updateTo(version string) func(bed.VM) {
	return func(v bed.VM) { v.Send(settingsWithConfig(version)) }
}

func TestNoDecisionRestsOnARecordThatMayBeLost(t *testing.T) {
	t.Parallel()
	for i, chapter := range chapters {
		for name, sequel := range chapter.sequels {
			t.Run(chapter.name+", then "+name, func(t *testing.T) {
				t.Parallel()
				v := bed.NewVM(t)
				var copies []checkpointCopy
				for _, lived := range chapters[:i+1] {
					lived.live(v)
					copies = append(copies, copyCheckpoint(v, lived.name))
				}
				rewind := snapshot(v)
				if err := playSequel(v, sequel, false); err != nil {
					t.Fatalf("with no mishap: %v", err)
				}
				all := mishaps(copies)
				for _, name := range []string{bed.HeaderFile, bed.JournalFile, bed.WitnessFile, bed.InstallationFile, bed.CopiesDir + "/"} {
					if !slices.ContainsFunc(all, func(m mishap) bool { return strings.HasPrefix(m.file, name) && m.deleted }) {
						t.Errorf("nothing befalls %s", name)
					}
				}
				for _, m := range all {
					rewind()
					m.befall(v)
					if err := playSequel(v, sequel, true); err != nil {
						t.Errorf("%s %s: %v", m.file, m.how, err)
					}
				}
				t.Logf("%d mishaps to %d files", len(all), len(copies[i].files))
			})
		}
	}
}

// checkpointCopy has the content of each file in the checkpoint folder, at the end of a chapter.
type checkpointCopy struct {
	chapter string
	files   map[string][]byte
}

func copyCheckpoint(v bed.VM, chapter string) checkpointCopy {
	files := map[string][]byte{}
	for _, name := range bed.FilesUnder(v.T, v.InCheckpoint("")) {
		info, err := os.Lstat(v.InCheckpoint(name))
		bed.Must(v.T, err)
		isReserve, _ := filepath.Match(bed.ReservePieces, name) // which is never read
		if info.Mode().IsRegular() && !isReserve {
			files[name] = []byte(bed.ReadText(v.T, v.InCheckpoint(name)))
		}
	}
	if len(files) == 0 {
		v.T.Fatal("the checkpoint folder has no file")
	}
	return checkpointCopy{chapter: chapter, files: files}
}

// mishap is what becomes of one file.
type mishap struct {
	file, how string
	deleted   bool
	content   []byte
}

func (m mishap) befall(v bed.VM) {
	path := v.InCheckpoint(m.file)
	if m.deleted {
		bed.Must(v.T, os.Remove(path))
		return
	}
	bed.Must(v.T, os.MkdirAll(filepath.Dir(path), 0o700))
	bed.Must(v.T, os.WriteFile(path, m.content, 0o600))
}

// mishaps lists all that can befall the last of these copies.
func mishaps(copies []checkpointCopy) (all []mishap) {
	present := copies[len(copies)-1].files
	for _, file := range slices.Sorted(maps.Keys(present)) {
		whole := present[file]
		all = append(all,
			mishap{file: file, how: "deleted", deleted: true},
			mishap{file: file, how: "garbled", content: []byte("\x00\xffgarbage")},
			mishap{file: file, how: "truncated", content: whole[:len(whole)/2]},
			mishap{file: file, how: "changed in an early bit", content: withBitFlipped(whole, len(whole)/4)},
			mishap{file: file, how: "changed in a late bit", content: withBitFlipped(whole, len(whole)/2)},
			mishap{file: file, how: "replaced by {}", content: []byte("{}\n")},
		)
	}
	for _, earlier := range copies {
		for _, file := range slices.Sorted(maps.Keys(earlier.files)) {
			content := earlier.files[file]
			now, exists := present[file]
			unchanged := exists && bytes.Equal(now, content)
			listed := slices.ContainsFunc(all, func(m mishap) bool { return m.file == file && bytes.Equal(m.content, content) })
			if !unchanged && !listed {
				all = append(all, mishap{file: file, how: "restored as it was " + earlier.chapter, content: content})
			}
		}
	}
	return all
}

func withBitFlipped(whole []byte, at int) []byte {
	changed := bytes.Clone(whole)
	changed[at] ^= 1
	return changed
}

// snapshot returns a function that puts the machine's whole disk and the agent's goal back as they are now.
func snapshot(v bed.VM) (rewind func()) {
	saved := v.T.TempDir()
	agent := *v.Agent.Agent
	copyAll := func(from, to string) {
		if said, err := exec.Command("cp", "--archive", from+"/.", to).CombinedOutput(); err != nil {
			v.T.Fatalf("cp: %v: %s", err, said)
		}
	}
	copyAll(v.Machine.Root, saved)
	return func() {
		bed.Must(v.T, os.RemoveAll(v.Machine.Root))
		copyAll(saved, v.Machine.Root)
		*v.Agent.Agent = agent
	}
}

// playSequel returns the first result that is not true. If it may, the sequel ends early with StateUnreadable.
func playSequel(v bed.VM, sequel []occasion, mayBeUnreadable bool) error {
	isUnreadable := func(s status.Status) bool {
		return mayBeUnreadable && s.State == status.Error && s.Code == int(failure.StateUnreadable)
	}
	for i, o := range sequel {
		before := len(v.Marks())
		o.do(v)
		s := comeToRest(v)
		if isUnreadable(s) { // reporting it must not have covered it up
			repeatEnable(v)
			s = comeToRest(v)
		}
		marks := strings.Join(v.Marks()[before:], " ")
		if isUnreadable(s) && strings.HasPrefix(o.marks, marks) {
			return nil
		}
		if !sim.Final(s) || s.Code != int(o.code) || marks != o.marks {
			return fmt.Errorf("occasion %d: want code %d and the marks %q, got the marks %q and %s",
				i+1, o.code, o.marks, marks, bed.Headline(bed.ShowStatus(s)))
		}
	}
	return nil
}

// comeToRest answers each wait and gives each reboot that is asked for, until the machine has no process.
func comeToRest(v bed.VM) status.Status {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		busy := v.Idle()
		if v.Machine.PowerRequest() != sim.NoRequest {
			bootAgain(v)
			return errors.New("the machine keeps rebooting")
		}
		if s, err := v.Agent.Status(); err == nil && bed.WaitingFor("afterboot signal gate")(s) {
			_, _ = v.Afterboot("signal", "gate") // the status says what came of it
		}
		return busy
	})
	s, err := v.Agent.Status()
	bed.Must(v.T, err)
	return s
}
