//go:build integration

package integration

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

const (
	admissionAPI = "/apis/admissionregistration.k8s.io/v1/"
	nodeUpdates  = `{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}`
	frozen       = "nodes are frozen"
)

// onlyThisNode is a list of match conditions, since all tests share the cluster.
func (m member) onlyThisNode() string {
	return fmt.Sprintf(`[{"name": "node", "expression": "object.metadata.name == '%s'"}]`, m.Name)
}

func (n nodeVM) addWebhook(handler http.HandlerFunc) {
	origin, authority := serveHTTPS(n.t, handler)
	n.cluster.Call(n.t, http.MethodPost, admissionAPI+"validatingwebhookconfigurations", fmt.Sprintf(`{"metadata": {"name": %q}, "webhooks": [{
		"name": "freeze.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [%s], "matchConditions": %s,
		"clientConfig": {"url": %q, "caBundle": %q}}]}`,
		n.Name, nodeUpdates, n.onlyThisNode(), origin, base64.StdEncoding.EncodeToString(authority.PEM())), nil)
}

func (n nodeVM) addRefusingWebhook(code int) {
	n.addWebhook(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			n.t.Error(err)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"response": {"uid": %q, "allowed": false, "status": {"code": %d, "message": %q}}}`, review.Request.UID, code, frozen)
	})
}

func (n nodeVM) addRefusingPolicy(reason string) {
	n.cluster.Call(n.t, http.MethodPost, admissionAPI+"validatingadmissionpolicies", fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {
		"matchConstraints": {"resourceRules": [%s]}, "matchConditions": %s,
		"validations": [{"expression": "false", "reason": %q, "message": %q}]}}`, n.Name, nodeUpdates, n.onlyThisNode(), reason, frozen), nil)
	n.cluster.Call(n.t, http.MethodPost, admissionAPI+"validatingadmissionpolicybindings",
		fmt.Sprintf(`{"metadata": {"name": %[1]q}, "spec": {"policyName": %[1]q, "validationActions": ["Deny"]}}`, n.Name), nil)
}

// awaitRefusal waits until the API server has loaded a webhook or a policy.
func (n nodeVM) awaitRefusal(phrase string) {
	bed.Eventually(n.t, func() error {
		err := n.Kubelet.Call(n.t, http.MethodPatch, n.Path+"?dryRun=All", `{"spec": {"unschedulable": true}}`)
		if !strings.Contains(fmt.Sprint(err), phrase) {
			return fmt.Errorf("it is not in force: %w", err)
		}
		return nil
	})
}

func TestKubernetesAdmissionRefusalIsNotBlamedOnTheCredential(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		add  func(nodeVM)
		code failure.Code
	}{
		"a webhook's 403": {func(n nodeVM) { n.addRefusingWebhook(http.StatusForbidden) }, failure.KubernetesDenied},
		"a webhook's 409": {func(n nodeVM) { n.addRefusingWebhook(http.StatusConflict) }, failure.HoldFailed},
		"a policy's 403":  {func(n nodeVM) { n.addRefusingPolicy("Forbidden") }, failure.KubernetesDenied},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNodeVM(t)
			c.add(n)
			n.awaitRefusal(frozen)
			s := n.deploy(n.holding("cordon", "steps: [{name: only, run: mark}]"))
			wantFailure(t, s, c.code, frozen, "exempt")
			if strings.Contains(s.Message, "ClusterRole") || strings.Contains(s.Message, "lacks permission") {
				t.Errorf("the status is %s", showStatus(s))
			}
			n.wantMarks()
		})
	}
}

func TestKubernetesWebhookThatIsDownIsNotBlamedOnTheAPIServer(t *testing.T) {
	t.Parallel()
	n := newNodeVM(t)
	n.addWebhook(http.NotFound)
	n.awaitRefusal("failed calling webhook")
	n.send(n.holding("cordon", "steps: [{name: only, run: hold}]"))
	n.await(waitingFor("cannot ask an admission webhook", "freeze.example.com"))
}
