//go:build integration

package wine

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine/guest"
	"github.com/afterboot/afterboot/internal/retry"
)

const (
	// rebootLatency is the time from a request to the start of the shutdown.
	rebootLatency = 300 * time.Millisecond
	// shutdownGrace is how long the service has to stop. It is what Windows allows by default before a shutdown.
	shutdownGrace = 10 * time.Second
	bootLimit     = 2 * time.Minute
	poll          = 20 * time.Millisecond
)

// oneBoot is the first process of a boot's namespaces, which have Wine's /usr. The tests' program keeps it going
// until they hang up. Then Wine's server ends every process, and saves the registry as it would not if it were killed.
const oneBoot = `
mount -t proc proc /proc
mount -t overlay overlay -o "ro,lowerdir=$1/root/usr:/usr" /usr
mkdir -p /run/user
mount -t tmpfs tmpfs /run/user
mkdir -m 700 /run/user/0
python3 -I "$3/integration-test/wine-unstick.py" &
cd "$WINEPREFIX/drive_c"
/usr/lib/wine/wineserver --persistent
/usr/lib/wine/wine64 'C:\windows\system32\bed.exe' "$2"
/usr/lib/wine/wineserver --kill
/usr/lib/wine/wineserver --wait`

// boot returns once Wine has started the automatic services, and then the tests' program.
func (v *VM) boot() error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()
	console, err := os.Create(filepath.Join(v.prefix, "console"))
	if err != nil {
		return err
	}
	defer console.Close()

	cmd := exec.Command("/bin/sh", "-ec", oneBoot, "sh", v.component, listener.Addr().String(), bed.Checkout(v.T))
	cmd.Env = []string{
		"PATH=/usr/bin:/usr/sbin", "HOME=" + v.prefix, "USER=root", "LC_ALL=C.UTF-8",
		"WINEPREFIX=" + v.prefix, "WINEDEBUG=-all", "WINEDLLOVERRIDES=winedbg.exe=",
	}
	cmd.Stdout, cmd.Stderr = console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	if err := errors.Join(cmd.Start(), listener.SetDeadline(time.Now().Add(bootLimit))); err != nil {
		return err
	}
	v.namespaces = cmd
	connection, err := listener.Accept()
	if err != nil {
		said, _ := os.ReadFile(console.Name())
		return fmt.Errorf("the VM did not boot: %w\n%s", err, said)
	}
	v.guest = rpc.NewClient(connection)
	v.boots.Add(1)
	return nil
}

// pullPlug ends the namespaces, and with them every process of the VM.
func (v *VM) pullPlug() {
	if v.namespaces != nil {
		_ = v.namespaces.Process.Kill() // it may have ended
		_ = v.namespaces.Wait()
	}
}

// restart is for a caller that has locked up.
func (v *VM) restart() error {
	if err := errors.Join(v.guest.Close(), v.namespaces.Wait()); err != nil {
		return fmt.Errorf("the VM did not shut down: %w", err)
	}
	if err := os.Remove(v.ProbeFile(guest.RebootAsked)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if v.BetweenBoots != nil {
		v.BetweenBoots()
	}
	return v.boot()
}

// warnService stands in for the notice of a shutdown, which Wine does not give.
func (v *VM) warnService() error {
	stopping := false
	for deadline := time.Now().Add(shutdownGrace); time.Now().Before(deadline); time.Sleep(poll) {
		var service guest.Service
		if err := v.guest.Call("Guest.Service", ServiceName, &service); err != nil || !service.Running {
			return err
		}
		// A service takes no order while it starts or stops.
		stopping = stopping || v.guest.Call("Guest.StopService", ServiceName, new(guest.None)) == nil
	}
	return nil
}

// Reboot restarts the machine in order: the service is told to stop first. The agent calls nothing afterwards,
// so whatever goes on does so by itself. A real agent would call Enable.
func (v *VM) Reboot() {
	v.T.Helper()
	v.up.Lock()
	defer v.up.Unlock()
	bed.Must(v.T, errors.Join(v.warnService(), v.restart()))
}

// Reset is Reboot with no warning to any process. It is no power cut: all that was written stays.
func (v *VM) Reset() {
	v.T.Helper()
	v.up.Lock()
	defer v.up.Unlock()
	bed.Must(v.T, v.restart())
}

// Reboots counts those that the machine has been through.
func (v *VM) Reboots() int { return int(v.boots.Load()) - 1 }

// HoldReboots has shutdown.exe succeed from now on, but leaves it to the test to call Reboot.
func (v *VM) HoldReboots() { v.rebootsHeld.Store(true) }

// RefuseReboots has shutdown.exe fail with "Access is denied".
func (v *VM) RefuseReboots() {
	bed.Must(v.T, os.WriteFile(v.ProbeFile(guest.RebootRefused), nil, 0o644))
}

// AllowReboots undoes HoldReboots and RefuseReboots. A reboot that was held now takes place.
func (v *VM) AllowReboots() {
	bed.Must(v.T, os.RemoveAll(v.ProbeFile(guest.RebootRefused)))
	v.rebootsHeld.Store(false)
}

// RebootAsked reports whether shutdown.exe has been run in this boot.
func (v *VM) RebootAsked() bool { return bed.Exists(v.ProbeFile(guest.RebootAsked)) }

// AwaitRebootRequest is for a machine that holds its reboots. It returns the arguments of shutdown.exe.
func (v *VM) AwaitRebootRequest() string {
	v.T.Helper()
	var args []byte
	bed.Eventually(v.T, func() (err error) {
		if args, err = os.ReadFile(v.ProbeFile(guest.RebootAsked)); len(args) == 0 {
			return errors.Join(errors.New("no reboot was asked for"), err)
		}
		return nil
	})
	return string(args)
}

func (v *VM) rebootIsDue() bool { return !v.rebootsHeld.Load() && v.RebootAsked() }

func (v *VM) rebootWhenAsked() {
	for ctx := v.T.Context(); retry.Sleep(ctx, poll) == nil; {
		if !v.rebootIsDue() || retry.Sleep(ctx, rebootLatency) != nil {
			continue
		}
		v.up.Lock()
		var err error
		if v.rebootIsDue() { // unless the test has rebooted meanwhile
			err = errors.Join(v.warnService(), v.restart())
		}
		v.up.Unlock()
		if err != nil {
			v.T.Error(err)
			return
		}
	}
}
