//go:build integration

package simulator

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/isolate"
)

// forEachUser runs a test on root's laptop, and on an ordinary user's.
func forEachUser(t *testing.T, test func(*testing.T, laptop)) {
	t.Parallel()
	for name, asRoot := range map[string]bool{"root": true, "an ordinary user": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLaptop(t)
			l.asRoot = asRoot
			test(t, l)
		})
	}
}

// folder makes one in which every user may write.
func (l laptop) folder(name string) string {
	path := filepath.Join(l.dir, name)
	bed.Must(l.t, os.Mkdir(path, 0o755))
	bed.Must(l.t, os.Chmod(path, 0o777))
	return path
}

// own gives a file to the laptop's ordinary user.
func (l laptop) own(name string) {
	if isolate.RealRoot() {
		bed.Must(l.t, os.Chown(filepath.Join(l.dir, name), ordinaryUser, ordinaryUser))
	}
}

func TestWhatScriptsChangeLastsThroughTheSimulationAndNoLonger(t *testing.T) {
	forEachUser(t, func(t *testing.T, l laptop) {
		// The laptop's disks are folders of its own, so that any change to them shows.
		for _, disk := range []string{"home", "home/a, b:c", "data", "var", "tmp"} {
			l.folder(disk)
			l.own(l.write(disk+"/precious", "as it was\n"))
		}
		l.own(l.write("hosts", "as it was\n"))
		l.mounts += `mount --bind home /home; mount --bind data "/home/a, b:c"; mount --bind var /var/lib; mount --bind tmp /tmp
			mount --bind hosts /etc/passwd
		`
		const files = `/home/precious "/home/a, b:c/precious" /var/lib/precious /etc/passwd`
		change := l.write("change.yaml", `
steps:
  - name: change
    run: |
      for file in `+files+`; do echo changed >>"$file"; done
      rm /tmp/precious
      mkdir /etc/hello
      touch /etc/hello/greeting /usr/local/bin/tool /var/tmp/new /run/passing /dev/shm/passing
      cat /proc/sys/kernel/random/boot_id >/tmp/first-boot
      touch /run/reboot-required
    reboot: ifRequired`)
		look := l.write("look.yaml", `
steps:
  - name: look
    run: |
      for file in `+files+`; do test "$(xargs <"$file")" = "as it was changed"; done
      ls /etc/hello/greeting /usr/local/bin/tool /var/tmp/new
      for gone in /tmp/precious /run/passing /dev/shm/passing; do test ! -e $gone; done
      test "$(cat /tmp/first-boot)" != "$(cat /proc/sys/kernel/random/boot_id)"`)
		l.wantNoTrace()

		outcomes, _ := l.simulate(0, change, look)
		if outcomes[0].Reboots != 1 {
			t.Errorf("want one reboot, got %d", outcomes[0].Reboots)
		}
		bed.WantSteps(t, outcomes[1].Status, "look: Succeeded")
	})
}

func TestTheCarriersExampleWritesItsGreetingOnTheOverlay(t *testing.T) {
	forEachUser(t, func(t *testing.T, l laptop) {
		example, err := os.ReadFile(filepath.Join(bed.Checkout(t), "examples/carrier/settings.yaml"))
		bed.Must(t, err)
		l.folder("etc")
		l.folder("etc/hello")
		l.own(l.write("etc/hello/greeting", "my own\n"))
		l.mounts += "mount --bind etc /etc\n"
		settings := l.write("settings.yaml", string(example))
		l.wantNoTrace()

		_, story := l.simulate(0, settings)
		bed.WantInOrder(t, story, "│ Hello from Afterboot")
	})
}

func TestScriptsHaveNoPowerOverTheKernelTheDisksOrTheServices(t *testing.T) {
	forEachUser(t, func(t *testing.T, l laptop) {
		l.folder("home")
		service, err := net.Listen("unix", filepath.Join(l.dir, "home", "s"))
		bed.Must(t, err)
		t.Cleanup(func() { service.Close() })
		bed.Must(t, os.Chmod(service.Addr().String(), 0o777))
		l.mounts += "mount --bind home /home\n"
		const connect = `import socket, sys; print("connect gives", socket.socket(socket.AF_UNIX).connect_ex("/home/s"))`
		if said, err := l.terminal("python3", "-c", connect).CombinedOutput(); string(said) != "connect gives 0\n" {
			t.Fatalf("the laptop's own programs cannot reach its service: %v: %s", err, said)
		}

		_, story := l.simulate(0, l.write("look.yaml", `
steps:
  - name: look
    run: |
      python3 -c '`+connect+`'
      echo "disks: $(find /dev -type b | wc -l)"
      echo "writable: $(awk '$2 ~ "^/(proc|sys)" && $4 ~ /^rw/' /proc/self/mounts | wc -l)"
      test ! -w /dev
      echo fine >/dev/null
      setpriv --dump --dump | sed -n 's/^Permitted capabilities/may/p'`))
		bed.WantInOrder(t, story, "connect gives 111", "disks: 0", "writable: 0", "may: chown,")
		for _, power := range []string{"sys_admin", "sys_module", "sys_time", "sys_rawio", "sys_boot", "net_admin", "mknod"} {
			if strings.Contains(story, power) {
				t.Errorf("scripts have %s:\n%s", power, story)
			}
		}
	})
}

func TestScriptsKeepWhatLinksIntoRunGive(t *testing.T) {
	forEachUser(t, func(t *testing.T, l laptop) {
		bed.Must(t, os.Symlink(filepath.Join(l.dir, l.write("stub.conf", "nameserver 127.0.0.53\n")), filepath.Join(l.folder("etc"), "resolv.conf")))
		l.mounts += "mount --bind etc /etc; ln -sT /usr /run/current-system || test -L /run/current-system\n"
		_, story := l.simulate(0, l.write("look.yaml", `
steps: [{name: a, run: 'true', reboot: after}, {name: b, run: /run/current-system/bin/cat /etc/resolv.conf}]`))
		bed.WantInOrder(t, story, "Rebooted", "nameserver 127.0.0.53")
	})
}

// These scripts go into laptop.mounts, and make the kernel refuse what the simulator needs.
const (
	inPlainContainer = `set -- setpriv --bounding-set -sys_admin,-sys_boot "$@"
`
	// The kernel stacks no more than two overlays, and gives no user namespace to a process in a chroot.
	onStackedOverlays = `top=/
for n in 1 2; do
	mkdir -p $stack/$n/upper $stack/$n/work $stack/$n/root
	mount -t overlay overlay -o lowerdir=$top,upperdir=$stack/$n/upper,workdir=$stack/$n/work $stack/$n/root || break
	top=$stack/$n/root
done
for dir in /dev /proc /run; do mount --rbind $dir $top$dir; done
set -- unshare --root $top --wd "$PWD" "$@"
`
)

func TestWithoutAnOverlayNoScriptRunsUnlessTheFlagAllowsIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		asRoot         bool
		mounts, reason string
	}{
		"root in a container": {true, inPlainContainer, "cannot make namespaces"},
		"root on overlays":    {true, onStackedOverlays, "cannot mount an overlay of /"},
		"a user in a chroot":  {false, onStackedOverlays, "cannot make namespaces"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.mounts == onStackedOverlays && !isolate.RealRoot() {
				bed.Unavailable(t, "only root can overlay /")
			}
			l := newLaptop(t)
			l.asRoot = c.asRoot
			l.mounts += "stack=" + t.TempDir() + "\n" + c.mounts
			settings := l.write("s.yaml", "commandToExecute: touch "+filepath.Join(l.dir, "ran"))
			l.wantNoTrace()
			_, story := l.simulate(1, settings)
			bed.WantInOrder(t, story, "the scripts were not run", c.reason, "--allow-no-overlay")

			_, story = l.simulate(0, append([]string{"--allow-no-overlay"}, demoArguments...)...)
			bed.WantInOrder(t, story, "on this computer's own files", c.reason, "Rebooted", "Hello again, fleet")
		})
	}
}

func TestTheFlagDoesNotTurnTheOverlayOff(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	_, story := l.simulate(0, "--allow-no-overlay", l.write("s.yaml", "commandToExecute: touch /etc/new"))
	bed.WantInOrder(t, story, "on a throw-away overlay")
}

func TestWhatCannotBeSimulatedNeverPassesForTrue(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step, notSimulated string
		code               int
	}{
		"a question":          {`{name: a, check: systemctl is-active x, run: exit 1}`, "systemctl is-active, in step a", 1},
		"a question, negated": {`{name: a, check: "! systemctl is-failed x", run: exit 1}`, "systemctl is-failed, in step a", exitNotSimulated},
		"an order":            {`{name: a, run: systemctl restart x, reboot: after}`, "systemctl restart, in step a", exitNotSimulated},
		"a warning to users":  {`{name: a, run: shutdown -k now}`, "shutdown -k, in step a", exitNotSimulated},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLaptop(t)
			outcomes, story := l.simulate(c.code, l.write("s.yaml", "steps: ["+c.step+"]"))
			if got := outcomes[0].NotSimulated; !slices.Equal(got, []string{c.notSimulated}) {
				t.Errorf("not simulated: %q", got)
			}
			bed.WantInOrder(t, story, "were not simulated", c.notSimulated)
		})
	}
}

func TestADaemonThatClearsItsEnvironmentEndsWithTheSimulatedBoot(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.simulate(0, l.write("s.yaml", `
steps:
  - name: start
    run: |
      env -i setsid /bin/sleep 600 >/dev/null 2>&1 &
      echo $! >"$AFTERBOOT_ROOT/daemon"
      until grep -q ^sleep /proc/$!/comm; do sleep 0.1; done
    reboot: after
  - name: look
    run: test ! -e /proc/$(cat "$AFTERBOOT_ROOT/daemon")`))
}
