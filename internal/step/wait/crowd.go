package wait

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

const maxStrangers = 128

// crowd is the connections that have not yet given a right answer. When it is full, a newcomer
// displaces the oldest connection of the host that has most. Making it queue would let a few
// idle connections shut the receiver out, and having no bound would let them use up the runner's files.
type crowd struct {
	mu      sync.Mutex
	members []net.Conn // oldest first
}

type connKey struct{}

// admit is an http.Server's ConnContext.
func (c *crowd) admit(ctx context.Context, conn net.Conn) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, conn)
	if len(c.members) > maxStrangers {
		i := c.greediest()
		drop(c.members[i])
		c.members = slices.Delete(c.members, i, i+1)
	}
	return context.WithValue(ctx, connKey{}, conn)
}

// greediest returns the index of the oldest connection among those of the hosts that have most.
func (c *crowd) greediest() (index int) {
	hosts, count := make([]string, len(c.members)), map[string]int{}
	for i, conn := range c.members {
		hosts[i] = hostOf(conn.RemoteAddr().String())
		count[hosts[i]]++
	}
	for i, host := range hosts {
		if count[host] > count[hosts[index]] {
			index = i
		}
	}
	return index
}

// track is an http.Server's ConnState.
func (c *crowd) track(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		c.remove(conn)
	}
}

// excuse keeps the connection of the request with this context from being dropped.
func (c *crowd) excuse(ctx context.Context) { c.remove(ctx.Value(connKey{}).(net.Conn)) }

func (c *crowd) remove(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = slices.DeleteFunc(c.members, func(member net.Conn) bool { return member == conn })
}

// disperse drops every member.
func (c *crowd) disperse() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.members {
		drop(conn)
	}
	c.members = nil
}

// drop skips TLS's farewell, which can block on a peer that does not read.
func drop(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}
