package pod

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/web"
)

// removalPatch has every node's pod replaced at once, by one that calls `afterboot remove`.
// A node gets its new pod only when the old one has gone, so nothing applies the settings again.
const removalPatch = `{"spec": {
	"minReadySeconds": 0,
	"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}},
	"template": {"spec": {"initContainers": [{"name": "afterboot", "env": [{"name": "TASK", "value": "remove"}]}]}}
}}`

const (
	askEvery = time.Second
	askLimit = 30 * time.Second
	// maxAnswer is room for the pods of a few thousand nodes.
	maxAnswer = 256 << 20
	// maxNamed is how many nodes a message names.
	maxNamed = 20
)

var errNotFound = errors.New("there is no such object")

// DaemonSet is a release's, as a pod in its cluster reaches it.
type DaemonSet struct {
	client                  *http.Client
	server, namespace, name string
}

// FindDaemonSet uses the service account of the pod that this process runs in.
func FindDaemonSet(namespace, name string) (DaemonSet, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return DaemonSet{}, err
	}
	config.Timeout = askLimit
	client, err := rest.HTTPClientFor(config)
	return DaemonSet{client: client, server: config.Host, namespace: namespace, name: name}, err
}

type daemonSetState struct {
	Metadata struct{ Generation int }
	Status   struct{ ObservedGeneration, DesiredNumberScheduled, UpdatedNumberScheduled, NumberReady int }
}

func (s daemonSetState) isRolledOut() bool {
	nodes := s.Status.DesiredNumberScheduled
	return s.Status.ObservedGeneration >= s.Metadata.Generation && s.Status.UpdatedNumberScheduled == nodes && s.Status.NumberReady == nodes
}

// Uninstall has the pods take the release's list off their nodes, and returns how many nodes those are.
// If some have not done so within limit, the error names them. They still do it when they can.
func (d DaemonSet) Uninstall(ctx context.Context, limit time.Duration) (nodes int, err error) {
	path := "/apis/apps/v1/namespaces/" + d.namespace + "/daemonsets/" + d.name
	var state daemonSetState
	var obstacle error
	err = poll.Until(ctx, askEvery, limit, func() (bool, error) {
		obstacle = d.ask(ctx, http.MethodPatch, path, removalPatch, &state) // which changes nothing after the first time
		if errors.Is(obstacle, errNotFound) {
			return true, nil
		}
		return obstacle == nil && state.isRolledOut(), nil
	})
	switch {
	case !errors.Is(err, poll.ErrTimeUp):
		return state.Status.DesiredNumberScheduled, err
	case obstacle != nil:
		return 0, obstacle
	}
	return 0, fmt.Errorf("after %v the removal has not succeeded on every node%s\n"+
		"Bring a node back or delete it, and uninstall again. To leave the nodes as they are, add --no-hooks", limit, d.laggards(ctx))
}

type podState struct {
	Metadata struct{ DeletionTimestamp string }
	Spec     struct{ NodeName string }
	Status   struct {
		Phase                 string
		InitContainerStatuses []struct {
			State, LastState struct{ Terminated struct{ Message string } }
		}
	}
}

// trouble is "" for a pod that has done its removal.
func (p podState) trouble() string {
	if p.Metadata.DeletionTimestamp != "" {
		return "its earlier pod has not ended, so the node may be down"
	}
	if p.Status.Phase == "Running" {
		return ""
	}
	var said string
	for _, container := range p.Status.InitContainerStatuses {
		said = cmp.Or(container.State.Terminated.Message, container.LastState.Terminated.Message)
	}
	return cmp.Or(strings.TrimSpace(said), "its pod has not finished")
}

// laggards returns a line for each node that is not done.
func (d DaemonSet) laggards(ctx context.Context) string {
	var pods struct{ Items []podState }
	query := url.Values{"labelSelector": {"afterboot.github.io/daemonset=" + d.name}}
	if err := d.ask(ctx, http.MethodGet, "/api/v1/namespaces/"+d.namespace+"/pods?"+query.Encode(), "", &pods); err != nil {
		return "\n  " + err.Error()
	}
	var lines []string
	for _, p := range pods.Items {
		if trouble := p.trouble(); trouble != "" {
			lines = append(lines, "\n  "+p.Spec.NodeName+": "+trouble)
		}
	}
	if len(lines) > maxNamed {
		lines = append(lines[:maxNamed], fmt.Sprintf("\n  and %d more", len(lines)-maxNamed))
	}
	return strings.Join(lines, "")
}

func (d DaemonSet) ask(ctx context.Context, method, path, patch string, object any) error {
	request, err := http.NewRequestWithContext(ctx, method, d.server+path, strings.NewReader(patch))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	answer, err := web.Exchange(d.client, request, maxAnswer)
	switch {
	case err != nil:
		return fmt.Errorf("cannot reach the API server: %w", err)
	case answer.Status == http.StatusNotFound:
		return errNotFound
	case answer.Status != http.StatusOK:
		return fmt.Errorf("the API server answered %d: %.500s", answer.Status, answer.Body)
	}
	return json.Unmarshal(answer.Body, object)
}
