//go:build integration

package cluster

import (
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// Gate is one test's own way to the API server, so that it can be down for that test alone.
type Gate struct {
	Address string
	// Open lets new connections through. Otherwise they are dropped.
	Open atomic.Bool
}

// NewGate returns a gate that is shut.
func NewGate(t testing.TB) *Gate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	bed.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	g := &Gate{Address: listener.Addr().String()}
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
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, client)
}
