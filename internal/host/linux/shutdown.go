//go:build linux

package linux

import (
	"os"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
)

// systemState is what `systemctl is-system-running` prints, or "" without systemd.
func (m *machine) systemState() string {
	state, _ := m.systemd.property("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager.SystemState").(string)
	return state
}

func (m *machine) StaysUp() bool {
	state := m.systemState()
	return state != "" && state != "stopping"
}

func (m *machine) ShuttingDown() bool {
	if m.systemState() == "stopping" {
		return true
	}
	// An inhibitor, such as the kubelet's or unattended-upgrades', holds a shutdown
	// in logind for a while, during which systemd itself knows nothing of it.
	if inhibitors, _ := os.ReadDir(m.Path("/run/systemd/inhibit")); len(inhibitors) == 0 {
		return false
	}
	preparing, _ := m.systemBus.property("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager.PreparingForShutdown").(bool)
	return preparing
}

// busTimeout allows for a systemd that is busy reloading its units.
const busTimeout = 10 * time.Second

// bus is a D-Bus connection that stays open. It is asked before every step,
// and to start systemctl for that would take longer than a short step does.
type bus struct {
	socket string
	// brokered says that the socket is a message bus's, which must be greeted.
	brokered bool

	mu   sync.Mutex
	conn *dbus.Conn
}

// property returns a property of a service's object, or nil if there is no answer.
func (b *bus) property(service string, object dbus.ObjectPath, name string) any {
	b.mu.Lock()
	defer b.mu.Unlock()
	for range 2 { // a step may have restarted the other end
		if value, err := b.ask(service, object, name); err == nil {
			return value.Value()
		}
	}
	return nil
}

// ask closes a connection that gives no answer, and opens one if there is none.
func (b *bus) ask(service string, object dbus.ObjectPath, name string) (value dbus.Variant, err error) {
	fresh := b.conn == nil || !b.conn.Connected()
	if fresh {
		if b.conn, err = dbus.Dial("unix:path=" + dbus.EscapeBusAddressValue(b.socket)); err != nil {
			return value, err
		}
	}
	conn := b.conn
	defer time.AfterFunc(busTimeout, func() { conn.Close() }).Stop()
	if fresh {
		err = b.greet(conn)
	}
	if err == nil {
		value, err = conn.Object(service, object).GetProperty(name)
	}
	if err != nil {
		conn.Close()
	}
	return value, err
}

func (b *bus) greet(conn *dbus.Conn) error {
	if err := conn.Auth(nil); err != nil || !b.brokered {
		return err
	}
	return conn.Hello()
}
