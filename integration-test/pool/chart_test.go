//go:build integration

package pool

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/pool"
	"github.com/afterboot/afterboot/settings"
)

// enrolling has a step that needs a secret after a reboot, and more steps after that.
func enrolling(token, steps string) bed.Settings {
	return bed.Settings{
		Public:    "steps:\n" + rebootingStep + "- {name: enrol, run: 'mark \"enrol-${#TOKEN}\"', secrets: [TOKEN]}\n" + steps,
		Protected: "secrets: {TOKEN: " + token + "}",
	}
}

const (
	firstToken   = "first-Zq81xKw3"
	firstEnrol   = "enrol-14"
	secondToken  = "the-second-Zq81xKw3"
	secondEnrol  = "enrol-19"
	failingStep  = "- {name: driver, run: 'mark bad; echo no such card; exit 7'}\n"
	programInode = "stat --format '%i %z' /var/lib/afterboot/bin/afterboot"
)

// awaitMarked returns the node of two that first marks the word, and the other.
func awaitMarked(t *testing.T, p *pool.Pool, word string) (first, other *pool.Node) {
	t.Helper()
	bed.EventuallyAfter(t, time.Minute, func() error {
		i := slices.IndexFunc(p.Nodes, func(n *pool.Node) bool { return slices.Contains(n.Marks(), word) })
		if i < 0 {
			return fmt.Errorf("no node has marked %q", word)
		}
		first = p.Nodes[i]
		other = p.Nodes[1-i]
		return nil
	})
	return first, other
}

// awaitFailures waits until the pod on a node has reported the failing step, and has been restarted so often.
func awaitFailures(r pool.Release, n *pool.Node, restarts int) pool.Carrier {
	n.T.Helper()
	return r.AwaitCarrier(n, func(c pool.Carrier) bool {
		ending := c.State.Terminated
		return c.RestartCount >= restarts && ending != nil && ending.ExitCode == 1 && bed.ContainsAll(ending.Message, `"driver"`, "no such card")
	})
}

// leftovers lists what has Afterboot's name on a node, but for the test's own files and the runtime's copy of the image.
const leftovers = `find / /run /tmp -xdev \( -path /probe -o -path /var/lib/containerd \) -prune -o -iname '*afterboot*' -print
	systemctl list-units --state=loaded,failed --no-legend 'afterboot*'`

func wantNothingLeft(t *testing.T, p *pool.Pool, r pool.Release) {
	t.Helper()
	bed.EventuallyAfter(t, time.Minute, func() error { // the pods, and then their files, go after Helm has returned
		const kinds = "daemonsets,controllerrevisions,pods,jobs,secrets,configmaps,serviceaccounts,roles,rolebindings," +
			"clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
		if objects := p.Kubectl("get", kinds, "--output=name"); strings.Contains(objects, r.Name) {
			return fmt.Errorf("the cluster still has some of %s:\n%s", r.Name, objects)
		}
		for _, n := range p.Nodes {
			if left := n.Run(leftovers); left != "" {
				return fmt.Errorf("%s still has:\n%s", n.Name, left)
			}
		}
		return nil
	})
	for _, n := range p.Nodes {
		n.AwaitReady()
		if node := p.Kubectl("get", "node", n.Name, "--output=yaml"); strings.Contains(node, "Afterboot") || strings.Contains(node, "afterboot.github.io") {
			t.Errorf("the Node still shows Afterboot:\n%s", node)
		}
	}
}

func TestTheChartTellsTheTruthFromInstallToUninstall(t *testing.T) {
	t.Parallel()
	p := pool.NewForChart(t, 2)
	newborn, serving := p.Nodes[0], p.Nodes[1]
	p.Kubectl("taint", "node", newborn.Name, settings.DefaultTaint+":NoSchedule")
	serving.Age(time.Hour)
	r := p.Release("base", 4)
	values := []string{"--set", "taint.enabled=true,retries=1"}
	const surroundings = "- {name: look, run: 'env >/probe/env; echo $VERSION >/probe/version', env: {VERSION: 550.10}}\n"

	r.Deploy("install", enrolling(firstToken, surroundings), append(values, "--wait", "--timeout=6m")...)
	p.WantBoots(2)
	for _, n := range p.Nodes {
		n.WantMarks("kernel", firstEnrol)
		n.AwaitReady()
		n.Run("grep -qx 550.10 /probe/version; grep -q '^PATH=" + pool.NodePath + "' /probe/env; grep -qx HTTP_PROXY=" + pool.NodeProxy + " /probe/env")
		if found := n.Run("grep -rls --exclude-dir=bin -e " + firstToken + " -e KUBERNETES_SERVICE /var/lib/afterboot /var/log/afterboot /probe/env || true"); found != "" {
			t.Errorf("the secret, or the container's environment, is in %s", found)
		}
	}
	installed := serving.Run(programInode)

	const rebootAgain = "- {name: firmware, run: mark, reboot: after}\n"
	r.Deploy("upgrade", enrolling(secondToken, rebootAgain+failingStep), values...)
	failed, spared := awaitMarked(t, p, "bad")
	awaitFailures(r, failed, 3) // after the reboot, for the retry, and once more
	failed.WantMarks("kernel", firstEnrol, secondEnrol, "firmware", "bad", "bad")
	spared.WantMarks("kernel", firstEnrol)
	if r.RolloutStatus(time.Second) == nil {
		t.Error("the rollout is called a success")
	}
	if secrets := strings.Fields(p.Kubectl("get", "secrets", "--selector=app.kubernetes.io/name=afterboot", "--output=name")); len(secrets) != 2 {
		t.Errorf("want the spared pod's Secret beside the new one, got %q", secrets)
	}

	r.Deploy("upgrade", enrolling(secondToken, rebootAgain+"- {name: driver, run: mark good}\n"), values...)
	r.AwaitRollout()
	failed.WantMarks("kernel", firstEnrol, secondEnrol, "firmware", "bad", "bad", "good")
	spared.WantMarks("kernel", firstEnrol, secondEnrol, "firmware", "good")
	p.WantBoots(3)
	p.WantServing()
	if serving.Run(programInode) != installed {
		t.Error("a pod has replaced the program by the same bytes")
	}

	bed.Must(t, r.Uninstall())
	wantNothingLeft(t, p, r)
}
