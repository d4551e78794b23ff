//go:build integration

// Package cluster runs a real etcd, kube-apiserver and kube-scheduler, with Node authorization and
// NodeRestriction. It has no kubelet: tests register Nodes themselves, and a pod is bound but never
// starts. Package pool adds real kubelets and the controller manager.
package cluster

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// The tests have a network namespace to themselves, so the usual ports are free.
const (
	etcdURL = "http://127.0.0.1:2379"
	// Address is the API server's.
	Address = "127.0.0.1:6443"
)

// Cluster is a running control plane. Its methods act as the administrator.
type Cluster struct {
	bin, dir  string
	authority *authority
	admin     *http.Client

	controllers sync.Once
}

var shared struct {
	once    sync.Once
	cluster *Cluster
}

// Shared returns the one cluster of this test binary, which ends with the binary's PID namespace.
// Tests keep apart by the names of their Nodes.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	bin := filepath.Join(bed.Component(t, "kubernetes"), "bin")
	shared.once.Do(func() { shared.cluster = start(t, bin) })
	if shared.cluster == nil {
		t.Fatal("the cluster did not start; the first test to use it says why")
	}
	return shared.cluster
}

func start(t testing.TB, bin string) *Cluster {
	dir, err := os.MkdirTemp("", "cluster") //nolint:usetesting // it outlives the test that starts it
	bed.Must(t, err)
	c := &Cluster{bin: bin, dir: dir, authority: newAuthority(t)}
	admin, server := c.User(t, "admin", "system:masters"), c.User(t, "server")
	c.admin = admin.client(t)
	for name, content := range map[string]string{
		"ca.crt": admin.Authority, "server.crt": server.Certificate, "server.key": server.Key, "admin.conf": admin.Kubeconfig(),
	} {
		bed.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}

	c.launch(t, "etcd", "--data-dir=etcd", "--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls=http://127.0.0.1:2380")
	c.launch(t, "kube-apiserver", "--etcd-servers="+etcdURL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=127.0.0.0/24", // so that pods find it on loopback
		"--storage-media-type=application/json",   // which Age can edit
		"--tls-cert-file=server.crt", "--tls-private-key-file=server.key", "--client-ca-file=ca.crt",
		"--service-account-issuer=https://"+Address, "--service-account-key-file=server.crt", "--service-account-signing-key-file=server.key",
		"--allow-privileged", "--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
		// These two leave work for the controller manager.
		"--disable-admission-plugins=TaintNodesByCondition,ServiceAccount")
	bed.Eventually(t, func() error {
		for _, path := range []string{"/readyz", "/api/v1/namespaces/default"} {
			if err := call(c.admin, http.MethodGet, path, "", nil); err != nil {
				log, _ := os.ReadFile(filepath.Join(dir, "kube-apiserver.log"))
				return fmt.Errorf("%w\n%s", err, log[max(0, len(log)-2000):])
			}
		}
		return nil
	})
	c.launch(t, "kube-scheduler", "--kubeconfig=admin.conf", "--leader-elect=false", "--secure-port=0")
	c.Kubectl(t, "create", "--filename", filepath.Join(bed.Checkout(t), "examples/kubernetes/taint-rbac.yaml"))
	return c
}

// StartControllers adds the real controller manager, for good. It takes a Node without a kubelet for
// dead, so a folder of tests has either such Nodes or the controllers.
func (c *Cluster) StartControllers(t testing.TB) {
	c.controllers.Do(func() {
		c.launch(t, "kube-controller-manager", "--kubeconfig=admin.conf", "--leader-elect=false", "--secure-port=0",
			"--root-ca-file=ca.crt",
			"--controllers=deployment,replicaset,daemonset,job,disruption,nodelifecycle,garbagecollector,root-ca-cert-publisher")
		serveService(t)
	})
}

func (c *Cluster) launch(t testing.TB, program string, args ...string) {
	log, err := os.Create(filepath.Join(c.dir, program+".log"))
	bed.Must(t, err)
	defer log.Close()
	cmd := c.command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	bed.Must(t, cmd.Start())
}

func (c *Cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(c.bin, program), args...)
	cmd.Dir, cmd.Env = c.dir, []string{"HOME=" + c.dir, "KUBECONFIG=admin.conf"}
	return cmd
}

// AdminKubeconfig returns the path of the administrator's.
func (c *Cluster) AdminKubeconfig() string { return filepath.Join(c.dir, "admin.conf") }

// Kubectl runs the real one, which must succeed, and returns its output.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	output, err := c.command("kubectl", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output))
}

// Apply creates or changes the objects of a manifest in YAML.
func (c *Cluster) Apply(t testing.TB, manifest string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "manifest.yaml")
	bed.Must(t, os.WriteFile(path, []byte(manifest), 0o600))
	c.Kubectl(t, "apply", "--validate=false", "--filename", path)
}

// WatchNodes calls changed with each state of the Nodes that have a label, until the test ends.
func (c *Cluster) WatchNodes(t testing.TB, label string, changed func(State)) {
	address := "https://" + Address + "/api/v1/nodes?watch=true&resourceVersion=0&labelSelector=" + url.QueryEscape(label)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	bed.Must(t, err)
	response, err := c.admin.Do(request)
	bed.Must(t, err)
	var watching sync.WaitGroup
	t.Cleanup(func() {
		watching.Wait()
		response.Body.Close()
	})
	watching.Go(func() {
		changes := json.NewDecoder(response.Body)
		for {
			var change struct{ Object State }
			if err := changes.Decode(&change); err != nil {
				if t.Context().Err() == nil {
					t.Error("the watch of the Nodes broke off:", err)
				}
				return
			}
			changed(change.Object)
		}
	})
}

// Call sends JSON, for PATCH a strategic merge patch, and decodes the answer into out unless that is nil.
func (c *Cluster) Call(t testing.TB, method, path, body string, out any) {
	t.Helper()
	bed.Must(t, call(c.admin, method, path, body, out))
}

// Call is Cluster.Call as this user, who may be refused.
func (u User) Call(t testing.TB, method, path, body string) error {
	client := u.client(t)
	defer client.CloseIdleConnections()
	return call(client, method, path, body, nil)
}

func (u User) client(t testing.TB) *http.Client {
	config := &tls.Config{RootCAs: u.roots}
	pair, err := tls.X509KeyPair([]byte(u.Certificate), []byte(u.Key))
	bed.Must(t, err)
	config.Certificates = append(config.Certificates, pair)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}}
}

func call(client *http.Client, method, path, body string, out any) error {
	request, err := http.NewRequest(method, "https://"+Address+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, bytes.TrimSpace(answer))
	case out == nil:
		return nil
	}
	return json.Unmarshal(answer, out)
}
