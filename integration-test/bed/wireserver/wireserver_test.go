//go:build integration

package wireserver

import (
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

// An answer uses its test's folder and may blame the test, which fails the whole run once that has ended.
func TestNoAnswerOutlivesItsTest(t *testing.T) {
	var answered atomic.Bool
	t.Run("that ends during a request", func(t *testing.T) {
		s := &Server{Address: "127.2.0.1", t: t} // not one of New's, which the other packages' tests are using
		began := make(chan error, 2)
		s.serve(pluginPort, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			began <- nil
			time.Sleep(100 * time.Millisecond)
			answered.Store(true)
		}))
		go func() {
			answer, err := http.Get("http://" + net.JoinHostPort(s.Address, pluginPort))
			if err == nil {
				answer.Body.Close()
			}
			began <- err
		}()
		if err := <-began; err != nil {
			t.Fatal(err)
		}
	})
	if !answered.Load() {
		t.Error("the test ended before the answer")
	}
}
