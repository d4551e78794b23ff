package settings_test

import (
	"strings"
	"testing"
)

func TestAWaitHasAWayToBeAnsweredSafely(t *testing.T) {
	wait := func(keys string) string { return "steps: [{name: w, wait: {" + keys + "}}]" }
	const notify = `notify: "https://cmdb.example/n"`
	checkRules(t,
		allowed(wait(""), ""),
		allowed(wait(notify+", listen: 8443, signingSecret: KEY"), "secrets: {KEY: x}"),
		allowed(wait(`poll: "http://127.0.0.1:8080/{vmId}/{waitId}"`), ""),
		refused(wait(`notify: "http://cmdb.example/n"`), "", "steps[0].wait.notify: must be an https://"),
		refused(wait(`poll: "https://cmdb.example/{vmID}"`), "", "steps[0].wait.poll: has a placeholder"),
		refused(wait("listen: 8443"), "", "steps[0].wait.listen: needs notify"),
		refused(wait(notify+", listen: https"), "", "steps[0].wait.listen: must be a port"),
		refused(wait(notify+", signingSecret: whsec_abc"), "", "steps[0].wait.signingSecret: must be a name under secrets"),
		refused("steps: [{name: w, wait: {}, run: x}]", "", "steps[0].wait: cannot be used with run"),
		refused("steps: [{name: w, wait: {}, reboot: after}]", "", "steps[0].reboot: goes with run"),
	)
}

func TestAHoldHasWhatItNeedsAndCanEnd(t *testing.T) {
	const kubelet = "kubernetes: {hold: kubelet}\n"
	checkRules(t,
		allowed("kubernetes: {}\n"+step(""), ""),
		allowed("kubernetes: {hold: taint, kubeconfigSecret: K}\n"+step(""), "secrets: {K: x}"),
		refused("kubernetes: {tokenFile: /run/token}\n"+step(""), "", `kubernetes.tokenFile: goes with "hold": "taint"`),
		refused("kubernetes: {hold: taint, tokenFile: token}\n"+step(""), "", "kubernetes.tokenFile: must be an absolute path"),
		refused("kubernetes: {hold: taint, tokenFile: /t, kubeconfigSecret: K}\n"+step(""), "secrets: {K: text}", "kubernetes.tokenFile: cannot be used with"),
		refused("kubernetes: {hold: taint}\n"+step(""), "", "kubernetes.hold: needs kubeconfigSecret"),
		refused("kubernetes: {taint: a}\n"+step(""), "", "kubernetes.taint: goes with"),
		refused("kubernetes: {hold: taint, kubeconfigSecret: K, taint: 'a=b:NoSchedule'}\n"+step(""), "secrets: {K: x}", "kubernetes.taint: must be a taint's key"),
		refused("kubernetes: {kubeconfig: 'apiVersion: v1', nodeName: a/b}\n"+step(""), "", "kubernetes.kubeconfig: must be", "kubernetes.nodeName: must be"),
		refused(kubelet+step("waitFor: /var/lib/kubelet/pods/"), "", "steps[0].waitFor[0]: would wait for ever"),
		refused("reboots: defer\n"+step("reboot: itself"), "", "steps[0].reboot: cannot be itself"),
		allowed("reportSuccessAfter: A\n"+step(""), ""),
		refused("reportSuccessAfter: b\n"+step(""), "", "steps: has no step with the name"),
		refused(command+"reportSuccessAfter: a", "", "reportSuccessAfter: names a step"),
	)
}

func TestWhatMayDeadlockWithAHeldKubeletIsExplained(t *testing.T) {
	for steps, want := range map[string]string{
		`[{name: a, run: "set -u\nkubeadm join --config x"}]`:           "runs kubeadm",
		`[{name: a, run: x, waitFor: cloud-init}]`:                      "waits for cloud-init",
		`[{name: a, run: x, waitFor: /etc/kubernetes/kubelet.conf}]`:    "waits for a kubeconfig",
		`[{name: a, run: "kubeadm config images pull # kubeadm init"}]`: "",
	} {
		held, cordoned := mustParse(t, "kubernetes: {hold: kubelet}\nsteps: "+steps, ""), mustParse(t, "kubernetes: {}\nsteps: "+steps, "")
		got := strings.Join(held.Warnings(held.Steps), "")
		if !strings.Contains(got, want) || (got == "") != (want == "") || cordoned.Warnings(cordoned.Steps) != nil {
			t.Errorf("%s: got %q", steps, got)
		}
	}
}

func TestAWaitThatCannotKeepTheNodeHeldIsExplained(t *testing.T) {
	s := mustParse(t, "kubernetes: {}\nsteps: [{name: w, wait: {}, continueOnError: true}]", "")
	if got := s.Warnings(s.Steps); len(got) != 1 || !strings.Contains(got[0], "released even if") {
		t.Errorf("got %q", got)
	}
}
