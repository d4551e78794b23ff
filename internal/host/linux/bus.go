//go:build linux

package linux

import (
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
)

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

// ask keeps the connection only if it answers.
func (b *bus) ask(service string, object dbus.ObjectPath, name string) (value dbus.Variant, err error) {
	conn := b.conn
	b.conn = nil
	fresh := conn == nil
	if fresh {
		if conn, err = dbus.Dial("unix:path=" + dbus.EscapeBusAddressValue(b.socket)); err != nil {
			return value, err
		}
	}
	defer time.AfterFunc(busTimeout, func() { conn.Close() }).Stop()
	if fresh {
		err = b.greet(conn)
	}
	if err == nil {
		value, err = conn.Object(service, object).GetProperty(name)
	}
	if err != nil {
		conn.Close()
		return value, err
	}
	b.conn = conn
	return value, nil
}

func (b *bus) greet(conn *dbus.Conn) error {
	if err := conn.Auth(nil); err != nil || !b.brokered {
		return err
	}
	return conn.Hello()
}
