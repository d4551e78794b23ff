package job

import (
	"github.com/afterboot/afterboot/internal/node"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// OpenNode returns what looks after the node's hold for a request.
func (j *Job) OpenNode(s *store.Store, cluster node.Cluster, request int) (*node.Keeper, error) {
	return node.Open(node.Config{
		Store: s, Machine: j.Machine, Wanted: j.Settings.Kubernetes, Request: request,
		Connect: func(k settings.Kubernetes) node.Node {
			return cluster.WithSecret(kube.Config{Settings: k, VM: j.vm, Path: j.Machine.Path, Kubelet: j.Machine, Getenv: j.Env.Get}, j.vault)
		},
	})
}
