//go:build integration

package cluster

import (
	"io"
	"net"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// serviceAddress is that of the Service "kubernetes", which the kubelet gives to every pod.
const serviceAddress = "127.0.0.1:443"

// serveService does kube-proxy's job for that one Service, until the test binary ends.
func serveService(t testing.TB) {
	listener, err := net.Listen("tcp", serviceAddress)
	bed.Must(t, err)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relayToServer(client)
		}
	}()
}

func relayToServer(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", Address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, client)
}
