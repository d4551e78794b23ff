//go:build linux

package linux

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moby/sys/mountinfo"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/relay"
)

func commandFor(t *testing.T, m *machine, script string, out io.Writer) host.Command {
	t.Helper()
	self, err := m.LookupUser("")
	must(t, err)
	return host.Command{Script: []byte(script), Dir: m.root, Env: m.env, User: self, Stdout: out}
}

func TestScriptsRunAsTheirFirstLineSays(t *testing.T) {
	for script, want := range map[string]struct {
		out  string
		exit host.Exit
	}{
		`test "$(dirname "$0")" = "$PWD"`:  {"", host.Exit{}},
		"echo a; false; echo b":            {"a\n", host.Exit{Code: 1}},
		"false | true; echo b":             {"", host.Exit{Code: 1}},
		"\n  #!/bin/sh\nfalse; echo b":     {"b\n", host.Exit{}},
		"#!/bin/sh\nfalse; echo b":         {"b\n", host.Exit{}},
		"#! /bin/sh -u\nexit 194":          {"", host.Exit{Code: 194}},
		"#!/usr/bin/env sh\nkill -KILL $$": {"", host.Exit{Code: -1, Signal: "SIGKILL"}},
		"echo a; echo b >/dev/stderr; cat": {"a\nb\n", host.Exit{}},
	} {
		var out strings.Builder
		m := scratch(t, nil)
		exit, err := m.Run(t.Context(), commandFor(t, m, script, &out))
		if err != nil || exit != want.exit || out.String() != want.out {
			t.Errorf("%q: got %q, %+v, %v", script, out.String(), exit, err)
		}
		if left, _ := os.ReadDir(m.RunDir()); len(left) > 1 || durable.ReadJSON[family](m.familyFile()) != (family{}) {
			t.Errorf("%q left %v", script, left)
		}
	}
}

func TestADaemonNeitherBlocksItsCommandNorDiesOfWriting(t *testing.T) {
	m := scratch(t, nil)
	for _, fifo := range []string{"go", "done"} {
		must(t, unix.Mkfifo(m.Path("/"+fifo), 0o600))
	}
	var out strings.Builder
	_, err := m.Run(t.Context(), commandFor(t, m, `(cat go; head -c 1000000 /dev/zero; echo "$?" >done) & echo started`, &out))
	must(t, err)
	must(t, os.WriteFile(m.Path("/go"), nil, 0))
	result, err := os.ReadFile(m.Path("/done"))
	if out.String() != "started\n" || string(result) != "0\n" || err != nil {
		t.Errorf("it printed %q, and the daemon's write gave %q: %v", out.String(), result, err)
	}
}

// family3 prints the ids of three processes: a plain child, one in a session of its own and one with no environment.
const family3 = `sleep 600 & echo $!; setsid sh -c 'echo $$; exec sleep 600' & env -i sh -c 'echo $$; exec sleep 600' & wait`

func readPIDs(t *testing.T, from io.Reader) (pids []int) {
	t.Helper()
	for lines := bufio.NewScanner(from); len(pids) < 3 && lines.Scan(); {
		pid, err := strconv.Atoi(lines.Text())
		must(t, err)
		pids = append(pids, pid)
	}
	return pids
}

func TestAllOfACommandsProcessesEndAndNoOthers(t *testing.T) {
	for name, end := range map[string]func(*machine, context.CancelFunc){
		"when it is cancelled": func(_ *machine, cancel context.CancelFunc) { cancel() },
		"as leftovers":         func(m *machine, _ context.CancelFunc) { m.EndLeftovers() },
	} {
		t.Run(name, func(t *testing.T) {
			bystander := exec.Command("sleep", "600")
			bystander.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			must(t, bystander.Start())
			defer func() { _, _ = bystander.Process.Kill(), bystander.Wait() }()

			m := scratch(t, nil)
			from, to := io.Pipe()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ended, c := make(chan error), commandFor(t, m, family3, to)
			go func() { _, err := m.Run(ctx, c); ended <- err }()
			pids := readPIDs(t, from)
			from.Close()
			end(m, cancel)
			if err := <-ended; !errors.Is(err, ctx.Err()) {
				t.Errorf("got %v", err)
			}
			for _, pid := range pids {
				if _, alive := inspect(pid); alive {
					t.Errorf("process %d of %v lives", pid, pids)
				}
			}
			if _, alive := inspect(bystander.Process.Pid); !alive {
				t.Error("a bystander was ended")
			}
		})
	}
}

func TestAReusedProcessIDIsNotALeftover(t *testing.T) {
	other := exec.Command("sleep", "600")
	other.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	must(t, other.Start())
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	m := scratch(t, map[string]string{"/run/afterboot/command.json": ""})
	must(t, m.remember(family{Tag: "gone", Leader: other.Process.Pid, Born: "1"}))
	m.EndLeftovers()
	if _, alive := inspect(other.Process.Pid); !alive {
		t.Error("it was ended")
	}
}

type slowWriter struct{ strings.Builder }

func (w *slowWriter) Write(p []byte) (int, error) {
	time.Sleep(relay.Stragglers)
	return w.Builder.Write(p)
}

func TestASlowDiskLosesNoOutput(t *testing.T) {
	var out slowWriter
	m := scratch(t, nil)
	_, err := m.Run(t.Context(), commandFor(t, m, "head -c 100000 /dev/zero", &out))
	if out.Len() != 100000 || err != nil {
		t.Errorf("got %d bytes, %v", out.Len(), err)
	}
}

func TestAHeldDpkgLockIsAwaited(t *testing.T) {
	m := scratch(t, map[string]string{"/var/lib/dpkg/lock-frontend": ""})
	f, err := os.OpenFile(m.Path("/var/lib/dpkg/lock-frontend"), os.O_RDWR, 0)
	must(t, err)
	defer f.Close()
	must(t, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	if got := m.Awaited("package-lock"); !strings.HasSuffix(got, "lock-frontend") {
		t.Errorf("got %q", got)
	}
}

func TestOnlyLocalDisksAreFlushed(t *testing.T) {
	var flushed []string
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(`1 0 8:1 / / rw shared:1 - ext4 /dev/root rw
2 1 8:17 / /mnt/my\040disk rw - xfs /dev/sdb1 rw
3 1 0:40 / /nfs rw - nfs4 server:/x rw
4 1 7:0 / /snap/core ro - squashfs /dev/loop0 ro
5 1 0:5 / /proc rw - proc proc rw
`), nil)
	must(t, err)
	for _, mount := range mounts {
		if onLocalDisk(mount) {
			flushed = append(flushed, mount.Mountpoint)
		}
	}
	if got := strings.Join(flushed, ","); got != "/,/mnt/my disk" {
		t.Errorf("got %q", got)
	}
}

func TestRemovingATreeFollowsNoLink(t *testing.T) {
	m := scratch(t, map[string]string{"/precious/file": "x"})
	must(t, os.Symlink(m.Path("/precious"), m.Path("/work")))
	must(t, m.RemoveTree(m.Path("/work")))
	if m.has("/work") || !m.has(filepath.Join("/precious", "file")) {
		t.Error("the link stayed, or its target went")
	}
}

func TestANumberThatWouldWrapAroundIsNoAccount(t *testing.T) {
	if user, err := newMachine(nil).LookupUser("4294967296"); err == nil {
		t.Errorf("it is taken for %s", user.Name)
	}
}
