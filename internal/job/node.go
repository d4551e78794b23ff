package job

import (
	"github.com/afterboot/afterboot/internal/node"
	"github.com/afterboot/afterboot/internal/store"
)

// OpenNode returns what looks after the node's hold for a request.
func (j *Job) OpenNode(s *store.Store, cluster node.Cluster, request int) (*node.Keeper, error) {
	return node.Open(node.Config{
		Store: s, Machine: j.Machine, Wanted: j.Settings.Kubernetes, Request: request,
		Cluster: cluster, Secrets: j.vault, VM: j.vm, Env: j.Env,
	})
}
