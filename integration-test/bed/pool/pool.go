//go:build integration

// Package pool runs a node pool: guests with a real kubelet, containerd and runc, whose pods really
// run, under the real scheduler and controller manager. Only Azure's services are stand-ins.
//
// The pools of a test binary share one control plane. Each has a namespace, and a label on its Nodes.
package pool

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
)

// Pool is one test's nodes and pods.
type Pool struct {
	// Name is the pool's namespace, and the value of its Nodes' label "pool".
	Name    string
	Nodes   []*Node
	Cluster *cluster.Cluster
	Watch   *Watch

	t *testing.T
}

// New returns a pool whose nodes have just joined and are Ready. Afterboot is installed and has no settings yet.
func New(t *testing.T, size int) *Pool {
	p := start(t, size, (*Node).installAgent)
	for _, n := range p.Nodes {
		n.Run(installCommand)
	}
	return p
}

func start(t *testing.T, size int, prepare func(*Node)) *Pool {
	p := &Pool{Name: "pool-" + strings.ToLower(rand.Text()[:8]), Cluster: cluster.Shared(t), t: t}
	p.Cluster.StartControllers(t)
	p.Cluster.Call(t, http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, p.Name), nil)
	p.Watch = newWatch(t)
	p.Cluster.WatchNodes(t, "pool="+p.Name, p.Watch.nodeChanged)
	for range size {
		p.Nodes = append(p.Nodes, p.bootNode(prepare))
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the watch saw:\n%s\nthe cluster has:\n%s", p.Watch.History(), p.Kubectl("get", "pods,pdb,events"))
		}
	})
	for _, n := range p.Nodes {
		n.AwaitReady()
	}
	return p
}

// Kubectl runs a command in the pool's namespace.
func (p *Pool) Kubectl(args ...string) string {
	p.t.Helper()
	return p.Cluster.Kubectl(p.t, append([]string{"--namespace", p.Name}, args...)...)
}

// Age makes the nodes look as if they had joined that much earlier.
func (p *Pool) Age(by time.Duration) {
	for _, n := range p.Nodes {
		n.Age(by)
	}
}

// AddTurns applies examples/rollout/configmap.yaml in the pool's own namespace, and returns the value for `configMap`.
func (p *Pool) AddTurns() string {
	p.t.Helper()
	example, err := os.ReadFile(filepath.Join(bed.Checkout(p.t), "examples/rollout/configmap.yaml"))
	bed.Must(p.t, err)
	p.Cluster.Apply(p.t, strings.ReplaceAll(string(example), "afterboot", p.Name))
	return p.Name + "/gpu-pool"
}

// Send gives all nodes the same settings at once, as a scale set's update does.
func (p *Pool) Send(s bed.Settings) {
	p.t.Helper()
	for _, n := range p.Nodes {
		n.Send(s)
	}
}

// WantSuccess waits until the latest settings have succeeded on every node, and Afterboot has nothing left to do.
func (p *Pool) WantSuccess() {
	p.t.Helper()
	for _, n := range p.Nodes {
		bed.WantSuccess(p.t, n.Finish())
	}
}

// WantServing waits until every node is schedulable and Ready, with AfterbootHealthy=True.
func (p *Pool) WantServing() {
	p.t.Helper()
	for _, n := range p.Nodes {
		n.WantServing("True")
	}
}

// WantBoots checks how often each node has been started.
func (p *Pool) WantBoots(boots int) {
	p.t.Helper()
	for _, n := range p.Nodes {
		if n.Boots() != boots {
			p.t.Fatalf("%s has booted %d times, not %d", n.Name, n.Boots(), boots)
		}
	}
}
