package settings

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
)

// Kubernetes says how to keep this node out of scheduling until the steps are done.
type Kubernetes struct {
	Hold             Hold   `json:"hold,omitempty" default:"cordon" enum:"cordon,kubelet,taint,condition" description:"How the node is held."`
	Kubeconfig       string `json:"kubeconfig,omitempty" description:"The path of the kubelet's kubeconfig. The default is where AKS, kubeadm, RKE2 or k3s puts it."`
	KubeconfigSecret string `json:"kubeconfigSecret,omitempty" description:"The name of a secret that holds another kubeconfig. The taint hold needs one."`
	TokenFile        string `json:"tokenFile,omitempty" description:"The path of a service account's token, which the taint hold uses in place of kubeconfigSecret."`
	NodeName         string `json:"nodeName,omitempty" description:"The Node's name. The default is the one that the kubelet goes by."`
	Taint            string `json:"taint,omitempty" description:"The key of the taint that the taint hold removes."`
	HoldOnUpdate     bool   `json:"holdOnUpdate,omitempty" description:"Hold the node again for each update, even once it is serving."`
}

// Hold is a way to keep pods off a node.
type Hold string

// The values of Hold.
const (
	HoldCordon    Hold = "cordon"
	HoldKubelet   Hold = "kubelet"
	HoldTaint     Hold = "taint"
	HoldCondition Hold = "condition"
)

// DefaultTaint has the prefix by which the cluster autoscaler knows a node that is still starting.
const DefaultTaint = "startup-taint.cluster-autoscaler.kubernetes.io/afterboot"

// Reboots says who carries out a reboot. If it is empty, that depends on whether the node is serving.
type Reboots string

// The values of Reboots.
const (
	RebootsAllow Reboots = "allow"
	RebootsDefer Reboots = "defer"
)

var (
	nodeName = lazy.Compile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)
	taintKey = lazy.Compile(`^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`)
)

func (c checker) checkKubernetes() {
	at, k := c.at("kubernetes"), c.Kubernetes
	if k == nil {
		return
	}
	if k.Kubeconfig != "" && !c.OS().isAbs(k.Kubeconfig) {
		at.key("kubeconfig").fail("must be an absolute path%s; the text of a kubeconfig goes in a secret, named by kubeconfigSecret",
			c.OS().absHint(k.Kubeconfig))
	} else {
		c.checkPath(at.key("kubeconfig"), k.Kubeconfig)
	}
	k.NodeName = strings.ToLower(k.NodeName)
	at.key("nodeName").checkForm(k.NodeName, nodeName, "a Node's name: letters, digits, dots and hyphens")
	c.checkSecretName(at.key("kubeconfigSecret"), k.KubeconfigSecret)
	c.checkTokenFile(at.key("tokenFile"), k)
	if k.Hold == HoldKubelet && c.OS() == Windows {
		at.key("hold").fail("cannot be kubelet on Windows, where a node's provisioning fails if its kubelet does not start; use cordon, taint or condition")
	}
	switch {
	case k.Hold != HoldTaint && k.Taint != "":
		at.key("taint").fail(`goes with "hold": "taint"`)
	case k.Hold != HoldTaint:
	case k.KubeconfigSecret == "" && k.TokenFile == "":
		at.key("hold").fail("needs kubeconfigSecret or tokenFile, since a kubelet's own credential may never remove a taint; the Helm chart's taint.enabled sets it all up")
	case k.Taint == "":
		k.Taint = DefaultTaint
	case !taintKey.MatchString(k.Taint):
		at.key("taint").fail("must be a taint's key, without a value or an effect")
	}
}

func (c checker) checkTokenFile(at place, k *Kubernetes) {
	switch {
	case k.TokenFile == "":
	case k.Hold != HoldTaint:
		at.fail(`goes with "hold": "taint"`)
	case k.KubeconfigSecret != "":
		at.fail("cannot be used with kubeconfigSecret")
	case !c.OS().isAbs(k.TokenFile):
		at.fail("must be an absolute path%s", c.OS().absHint(k.TokenFile))
	default:
		c.checkPath(at, k.TokenFile)
	}
}

// needsKubelet matches a command that returns only once the kubelet is up.
var needsKubelet = lazy.Compile(`(?m)^[^#\n]*\bkubeadm\s+(join|init)\b`)

func (s *Settings) holdsKubelet() bool {
	return s.Kubernetes != nil && s.Kubernetes.Hold == HoldKubelet
}

// checkAgainstNode refuses a step that the top-level keys would never let finish.
func (c checker) checkAgainstNode(at place, step *Step) {
	if c.Reboots == RebootsDefer && step.Reboot == RebootItself {
		at.key("reboot").fail(`cannot be itself with "reboots": "defer", since the script would reboot anyway; use after`)
	}
	for i, condition := range step.WaitFor {
		if c.holdsKubelet() && slices.Contains(kubeletMade, path.Clean(condition)) {
			at.key("waitFor").item(i).fail(`would wait for ever: the kubelet makes this, and "hold": "kubelet" keeps it from starting; use another hold`)
		}
	}
}

// holdWarnings says where these steps and the hold may not do together what their author expects.
func (s *Settings) holdWarnings(steps []Step) (warnings []string) {
	for _, step := range steps {
		if s.Kubernetes != nil && step.Wait != nil && step.ContinueOnError {
			warnings = append(warnings, fmt.Sprintf("step %q has continueOnError, so the node is released even if that wait is rejected or times out", step.Name))
		}
	}
	if !s.holdsKubelet() {
		return warnings
	}
	warn := func(step Step, format string, args ...any) {
		warnings = append(warnings, fmt.Sprintf(`step %q %s, and "hold": "kubelet" keeps the kubelet from starting until the last step is done`,
			step.Name, fmt.Sprintf(format, args...)))
	}
	for _, step := range steps {
		if needsKubelet.MatchString(step.Run) {
			warn(step, "runs kubeadm, which waits for the kubelet")
		}
		for _, condition := range step.WaitFor {
			if condition == WaitCloudInit {
				warn(step, "waits for cloud-init, which waits for the kubelet if it runs kubeadm")
			} else if slices.Contains(bootstrapped, path.Clean(condition)) {
				warn(step, "waits for a kubeconfig that the kubelet may have to write itself")
			}
		}
	}
	return warnings
}
