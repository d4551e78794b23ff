package kube

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
)

// These tests cover what a healthy API server does not do. The integration tests have a real one.

func servedBy(t *testing.T, handler http.HandlerFunc) *Node {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return New(disk{aks: kubeconfig("insecure-skip-tls-verify: true, server: '"+server.URL+"'", "token: t")}.config(t))
}

func TestAnAnswerIsExplainedAfterOneRequest(t *testing.T) {
	const status = `{"kind": "Status", "message": "etcd\nis slow"}`
	for _, c := range []struct {
		status int
		body   string
		code   failure.Code
		phrase string
	}{
		{http.StatusTooManyRequests, status, failure.KubernetesUnavailable, "throttling"},
		{http.StatusInternalServerError, status, failure.KubernetesUnavailable, "500: etcd is slow"},
		{http.StatusBadGateway, "<html>", failure.KubernetesUnavailable, "502: Bad Gateway"},
		{http.StatusNotFound, "<html>", failure.KubernetesUnavailable, "404: Not Found"},
		{http.StatusOK, "<html>", failure.KubernetesUnavailable, "not a Kubernetes API server's"},
		{http.StatusTemporaryRedirect, "", failure.HoldFailed, "307"},
	} {
		var requests atomic.Int32
		n := servedBy(t, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.Header().Set("Retry-After", "1")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		// Remove must not take any of them for a missing Node.
		if wantFailure(t, n.Remove(t.Context(), Shared{}), c.code, c.phrase); requests.Load() != 1 {
			t.Errorf("%d took %d requests", c.status, requests.Load())
		}
	}
}

func TestRetryAfterIsPassedOnWhileTheNodeIsMissing(t *testing.T) {
	n := servedBy(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.WriteHeader(http.StatusNotFound)
		} else {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, `{"kind": "Status"}`)
	})
	if _, err := n.Hold(t.Context()); retry.WaitAfter(err) != 7*time.Second {
		t.Errorf("got a pause of %v with %v", retry.WaitAfter(err), err)
	}
}

func TestEndlessConflictsEndTheTry(t *testing.T) {
	n := servedBy(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch {
			w.WriteHeader(http.StatusConflict)
		}
		fmt.Fprint(w, "{}")
	})
	_, err := n.Hold(t.Context())
	wantFailure(t, err, failure.KubernetesUnavailable, "changed 10 times")
}

func TestATryEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	n := servedBy(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	wantFailure(t, n.Release(ctx, Shared{}), failure.KubernetesUnavailable, "cannot reach the API server")
}

func TestAnUnknownAuthorityIsNamed(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	err := New(disk{aks: kubeconfig("server: '"+server.URL+"'", "token: t")}.config(t)).Release(t.Context(), Shared{})
	if wantFailure(t, err, failure.KubernetesUnavailable, "certificate"); !strings.Contains(failure.From(err).Advice, "certificate authority") {
		t.Errorf("the advice is %q", failure.From(err).Advice)
	}
}

func TestEachTryTrustsTheAuthoritiesThatTheSystemHasThen(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }))
	defer server.Close()
	address := "server: '" + server.URL + "'"
	bundle := filepath.Join(t.TempDir(), "bundle.pem")
	nodeOf := func(cluster string) *Node {
		config := disk{aks: kubeconfig(cluster, "token: t")}.config(t)
		config.Authorities = func() (string, []string) { return bundle, nil }
		return New(config)
	}
	n := nodeOf(address)
	wantFailure(t, n.Release(t.Context(), Shared{}), failure.KubernetesUnavailable, "unknown authority")

	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(bundle, authority, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := n.Release(t.Context(), Shared{}); err != nil {
		t.Errorf("with the authority installed: %v", err)
	}

	// A kubeconfig that names an authority trusts that one alone.
	own := base64.StdEncoding.EncodeToString([]byte(certificateAndKey(t, "cluster")))
	pinned := nodeOf(address + ", certificate-authority-data: " + own)
	wantFailure(t, pinned.Release(t.Context(), Shared{}), failure.KubernetesUnavailable, "unknown authority")

	if err := os.Remove(bundle); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, n.Release(t.Context(), Shared{}), failure.KubernetesUnavailable, "unknown authority")
}

func TestTheProxyVariablesApply(t *testing.T) {
	var asked atomic.Value
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.Method + " " + r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	config := disk{aks: kubeconfig("server: 'https://api.invalid:6443'", "token: t")}.config(t)
	config.Getenv = func(name string) string { return map[string]string{"https_proxy": proxy.URL}[name] }
	if wantFailure(t, New(config).Release(t.Context(), Shared{}), failure.KubernetesUnavailable, "api.invalid"); asked.Load() != "CONNECT api.invalid:6443" {
		t.Errorf("the proxy was asked %v", asked.Load())
	}
}
