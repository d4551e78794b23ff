//go:build integration

package pool

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

// What systemd gives the services of a node that is made for the chart.
const (
	NodePath  = "/opt/node/bin:/usr/local/bin:/usr/bin:/usr/sbin"
	NodeProxy = "http://127.0.0.1:3128"

	managerConfig = `[Manager]
DefaultEnvironment=PATH=` + NodePath + ` HTTP_PROXY=` + NodeProxy + `
DefaultEnvironment=AFTERBOOT_METADATA_ENDPOINT=%[1]s AFTERBOOT_WIRESERVER_ENDPOINT=%[1]s AFTERBOOT_HOSTPLUGIN_ENDPOINT=%[1]s
`
)

const (
	carrierRepository = "pool.example/afterboot"
	carrierArchive    = "/probe/afterboot-image.tar"
)

// NewForChart returns a pool whose nodes have the release's image, and nothing else of Afterboot's. They run no program from /run or /tmp.
func NewForChart(t *testing.T, size int) *Pool {
	platform := httptest.NewServer(sim.NewMetadata())
	t.Cleanup(platform.Close)
	p := start(t, size, func(n *Node) {
		n.WriteFile("/etc/systemd/system.conf.d/environment.conf", fmt.Sprintf(managerConfig, platform.URL))
		n.WriteFile("/etc/systemd/system/kubelet.service.d/noexec.conf",
			"[Service]\nExecStartPre=mount -o remount,bind,noexec /run\nExecStartPre=mount -o remount,bind,noexec /tmp\n")
		n.show(bed.ReleaseFile(t, "afterboot-image-*.tar"), carrierArchive)
		t.Cleanup(func() {
			if t.Failed() {
				bed.ShowLogs(t, n.Root)
				t.Logf("the pods on %s said:\n%s", n.Name, n.PodLogs())
			}
		})
	})
	for _, n := range p.Nodes {
		n.Run("ctr --namespace k8s.io images import --snapshotter native --base-name " + carrierRepository + " " + carrierArchive)
	}
	return p
}

// PodLogs returns what the containers have printed that the kubelet still keeps.
func (n *Node) PodLogs() string {
	files, _ := filepath.Glob(n.Root + "/var/log/pods/*/*/*.log") // the pattern is valid
	var logs []byte
	for _, file := range files {
		log, _ := os.ReadFile(file) // it may have just gone
		logs = append(logs, log...)
	}
	return string(logs)
}

// Release is one of the packaged chart, in a pool's namespace and on its nodes.
type Release struct {
	// Name is also that of its list. No other pool's release has it.
	Name string
	// DaemonSet is also the name of its ConfigMap and its service account.
	DaemonSet string

	pool *Pool
	helm string
}

// Release returns one that is not installed yet, and that this major version of Helm manages.
func (p *Pool) Release(name string, helmVersion int) Release {
	name += "-" + p.Name
	helm := filepath.Join(bed.Component(p.t, "helm"), fmt.Sprint(helmVersion), "bin/helm")
	return Release{Name: name, DaemonSet: "afterboot-" + name, pool: p, helm: helm}
}

func (r Release) run(program string, args ...string) error {
	t := r.pool.t
	cmd := exec.CommandContext(t.Context(), program, append([]string{"--namespace", r.pool.Name}, args...)...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + r.pool.Cluster.AdminKubeconfig()}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), strings.Join(args, " "), err, output)
	}
	return nil
}

// TryDeploy runs `helm install` or `helm upgrade` with these settings and more arguments.
func (r Release) TryDeploy(verb string, s bed.Settings, args ...string) error {
	t := r.pool.t
	chart := bed.ReleaseFile(t, "afterboot-chart-*.tgz")
	args = append([]string{
		verb, r.Name, chart,
		"--set", "image=" + carrierRepository + ":" + filepath.Base(filepath.Dir(chart)), "--set", "nodeSelector.pool=" + r.pool.Name,
		// The uninstall's pod goes by this alone, and must not run on another test's nodes.
		"--set-json", `affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms=` +
			`[{"matchExpressions": [{"key": "pool", "operator": "In", "values": ["` + r.pool.Name + `"]}]}]`,
	}, args...)
	for value, text := range map[string]string{"settings": s.Public, "protected": s.Protected} {
		file := filepath.Join(t.TempDir(), value)
		bed.Must(t, os.WriteFile(file, []byte(text), 0o600))
		args = append(args, "--set-file", value+"="+file)
	}
	return r.run(r.helm, args...)
}

// Deploy is TryDeploy that must succeed.
func (r Release) Deploy(verb string, s bed.Settings, args ...string) {
	r.pool.t.Helper()
	bed.Must(r.pool.t, r.TryDeploy(verb, s, args...))
}

// Rollback goes back to the revision before this one.
func (r Release) Rollback() {
	r.pool.t.Helper()
	bed.Must(r.pool.t, r.run(r.helm, "rollback", r.Name))
}

// Uninstall runs `helm uninstall`.
func (r Release) Uninstall(args ...string) error {
	return r.run(r.helm, append([]string{"uninstall", r.Name}, args...)...)
}

// RolloutStatus runs `kubectl rollout status` for at most this long.
func (r Release) RolloutStatus(timeout time.Duration) error {
	return r.kubectl("rollout", "status", "daemonset/"+r.DaemonSet, "--timeout", timeout.String())
}

// KubectlWithToken runs a command as the service account whose token this is.
func (r Release) KubectlWithToken(token string, args ...string) error {
	t := r.pool.t
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	bed.Must(t, os.WriteFile(kubeconfig, []byte(r.pool.Cluster.User(t, "unused").KubeconfigWith("token: "+token)), 0o600))
	return r.kubectl(append(args, "--kubeconfig", kubeconfig)...)
}

func (r Release) kubectl(args ...string) error {
	return r.run(filepath.Join(bed.Component(r.pool.t, "kubernetes"), "bin/kubectl"), args...)
}

// AwaitRollout ends the test unless `kubectl rollout status` reports success.
func (r Release) AwaitRollout() {
	r.pool.t.Helper()
	bed.Must(r.pool.t, r.RolloutStatus(2*othersTurns))
}

// Carrier is the init container of a release's pod.
type Carrier struct {
	Pod              string `json:"-"`
	RestartCount     int
	State, LastState struct{ Terminated *Ending }
}

// Ending is how a container has ended.
type Ending struct {
	ExitCode int
	Message  string
}

// LastEnding is empty if the container has never ended.
func (c Carrier) LastEnding() Ending {
	for _, ending := range []*Ending{c.State.Terminated, c.LastState.Terminated} {
		if ending != nil {
			return *ending
		}
	}
	return Ending{}
}

// AwaitCarrier reads the release's pod on a node until accept takes it.
func (r Release) AwaitCarrier(n *Node, accept func(Carrier) bool) (c Carrier) {
	t := r.pool.t
	t.Helper()
	bed.EventuallyAfter(t, othersTurns, func() error {
		var pods struct {
			Items []struct {
				Metadata struct{ Name string }
				Status   struct{ InitContainerStatuses []Carrier }
			}
		}
		r.pool.Cluster.Call(t, http.MethodGet, fmt.Sprintf("/api/v1/namespaces/%s/pods?labelSelector=afterboot.github.io/daemonset=%s&fieldSelector=spec.nodeName=%s",
			r.pool.Name, r.DaemonSet, n.Name), "", &pods)
		for _, pod := range pods.Items {
			for _, c = range pod.Status.InitContainerStatuses {
				c.Pod = pod.Metadata.Name
				if accept(c) {
					return nil
				}
			}
		}
		seen, _ := json.Marshal(pods)
		return fmt.Errorf("%s has %s", n.Name, seen)
	})
	return c
}
