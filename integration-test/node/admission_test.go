//go:build integration

package node

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

const (
	admissionAPI = "/apis/admissionregistration.k8s.io/v1/"
	nodeUpdates  = `{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}`
	frozen       = "nodes are frozen"
)

// onlyThisNode is a list of match conditions, since all tests share the cluster.
func onlyThisNode(m cluster.Member) string {
	return fmt.Sprintf(`[{"name": "node", "expression": "object.metadata.name == '%s'"}]`, m.Name)
}

func addWebhook(n cluster.VM, handler http.HandlerFunc) {
	origin, authority := bed.ServeHTTPS(n.T, handler)
	n.Cluster.Call(n.T, http.MethodPost, admissionAPI+"validatingwebhookconfigurations", fmt.Sprintf(`{"metadata": {"name": %q}, "webhooks": [{
		"name": "freeze.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [%s], "matchConditions": %s,
		"clientConfig": {"url": %q, "caBundle": %q}}]}`,
		n.Name, nodeUpdates, onlyThisNode(n.Member), origin, base64.StdEncoding.EncodeToString(authority.PEM())), nil)
}

func addRefusingWebhook(n cluster.VM, code int) {
	addWebhook(n, func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			n.T.Error(err)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"response": {"uid": %q, "allowed": false, "status": {"code": %d, "message": %q}}}`, review.Request.UID, code, frozen)
	})
}

func addRefusingPolicy(n cluster.VM, reason string) {
	n.Cluster.Call(n.T, http.MethodPost, admissionAPI+"validatingadmissionpolicies", fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {
		"matchConstraints": {"resourceRules": [%s]}, "matchConditions": %s,
		"validations": [{"expression": "false", "reason": %q, "message": %q}]}}`, n.Name, nodeUpdates, onlyThisNode(n.Member), reason, frozen), nil)
	n.Cluster.Call(n.T, http.MethodPost, admissionAPI+"validatingadmissionpolicybindings",
		fmt.Sprintf(`{"metadata": {"name": %[1]q}, "spec": {"policyName": %[1]q, "validationActions": ["Deny"]}}`, n.Name), nil)
}

// awaitRefusal waits until the API server has loaded a webhook or a policy.
func awaitRefusal(n cluster.VM, phrase string) {
	bed.Eventually(n.T, func() error {
		err := n.Kubelet.Call(n.T, http.MethodPatch, n.Path+"?dryRun=All", `{"spec": {"unschedulable": true}}`)
		if !strings.Contains(fmt.Sprint(err), phrase) {
			return fmt.Errorf("it is not in force: %w", err)
		}
		return nil
	})
}

func TestKubernetesAdmissionRefusalIsNotBlamedOnTheCredential(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		add  func(cluster.VM)
		code failure.Code
	}{
		"a webhook's 403": {func(n cluster.VM) { addRefusingWebhook(n, http.StatusForbidden) }, failure.KubernetesDenied},
		"a webhook's 409": {func(n cluster.VM) { addRefusingWebhook(n, http.StatusConflict) }, failure.HoldFailed},
		"a policy's 403":  {func(n cluster.VM) { addRefusingPolicy(n, "Forbidden") }, failure.KubernetesDenied},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := cluster.NewVM(t)
			c.add(n)
			awaitRefusal(n, frozen)
			s := n.Deploy(n.Holding("cordon", "steps: [{name: only, run: mark}]"))
			bed.WantFailure(t, s, c.code, frozen, "exempt")
			if strings.Contains(s.Message, "ClusterRole") || strings.Contains(s.Message, "lacks permission") {
				t.Errorf("the status is %s", bed.ShowStatus(s))
			}
			n.WantMarks()
		})
	}
}

func TestKubernetesWebhookThatIsDownIsNotBlamedOnTheAPIServer(t *testing.T) {
	t.Parallel()
	n := cluster.NewVM(t)
	addWebhook(n, http.NotFound)
	awaitRefusal(n, "failed calling webhook")
	n.Send(n.Holding("cordon", "steps: [{name: only, run: hold}]"))
	n.Await(bed.WaitingFor("cannot ask an admission webhook", "freeze.example.com"))
}

func TestKubernetesRefusalFromFarAwayEndsTheRequest(t *testing.T) {
	t.Parallel()
	n := cluster.NewVM(t)
	addRefusingPolicy(n, "Forbidden")
	awaitRefusal(n, frozen)
	n.Kubelet.Address = cluster.NewDistantGate(t, 30*time.Millisecond).Address
	n.WriteKubeconfig()

	n.Send(n.Holding("cordon", bed.Gated("{}")))
	bed.WantFailure(t, n.Await(sim.Final), failure.KubernetesDenied, frozen)
	n.WantMarks()
}
