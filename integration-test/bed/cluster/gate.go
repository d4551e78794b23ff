//go:build integration

package cluster

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// Gate is one test's own way to the API server, so that it can be down for that test alone.
type Gate struct {
	Address string
	// Open lets new connections through. Otherwise they are dropped.
	Open atomic.Bool

	latency time.Duration
}

// NewGate returns a gate that is shut.
func NewGate(t testing.TB) *Gate { return newGate(t, 0) }

// NewDistantGate returns an open gate that delays all that the API server sends.
func NewDistantGate(t testing.TB, latency time.Duration) *Gate {
	g := newGate(t, latency)
	g.Open.Store(true)
	return g
}

func newGate(t testing.TB, latency time.Duration) *Gate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	bed.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	g := &Gate{Address: listener.Addr().String(), latency: latency}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go g.forward(client)
		}
	}()
	return g
}

func (g *Gate) forward(client net.Conn) {
	defer client.Close()
	if !g.Open.Load() {
		return
	}
	server, err := net.Dial("tcp", Address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, delayed{server, g.latency}) }()
	_, _ = io.Copy(server, client)
}

// delayed passes on what it has read after a pause.
type delayed struct {
	source io.Reader
	pause  time.Duration
}

func (d delayed) Read(buffer []byte) (int, error) {
	n, err := d.source.Read(buffer)
	time.Sleep(d.pause)
	return n, err
}
