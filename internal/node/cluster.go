package node

import (
	"context"
	"errors"

	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/retry"
)

// Cluster connects to this machine's Node. Kubernetes is the real one.
type Cluster func(kube.Config) Node

// Kubernetes is the Cluster that talks to an API server.
func Kubernetes(config kube.Config) Node { return kube.New(config) }

// WithSecret returns the Node, reached with the credential that the settings name.
func (c Cluster) WithSecret(config kube.Config, secrets *vault.Secrets) Node {
	return keyedNode{c, config, secrets}
}

// keyedNode is a Node whose tries begin with getting the secret that kubeconfigSecret names.
// So a vault that is out of reach is waited for just as an API server is.
type keyedNode struct {
	cluster Cluster
	config  kube.Config
	secrets *vault.Secrets
}

func (n keyedNode) try(ctx context.Context, call func(Node) error) error {
	credential, err := n.secrets.Try(ctx, n.config.Settings.KubeconfigSecret)
	if obstacle, ok := errors.AsType[*retry.Obstacle](err); ok {
		return obstacle.Failure
	} else if err != nil {
		why := *failure.From(err)
		why.Code = failure.HoldFailed // which nobody waits for
		return &why
	}
	n.config.Credential = credential
	return call(n.cluster(n.config))
}

func (n keyedNode) Hold(ctx context.Context) (warning string, err error) {
	err = n.try(ctx, func(node Node) (err error) {
		warning, err = node.Hold(ctx)
		return err
	})
	return warning, err
}

func (n keyedNode) Release(ctx context.Context) error {
	return n.try(ctx, func(node Node) error { return node.Release(ctx) })
}

func (n keyedNode) Remove(ctx context.Context) error {
	return n.try(ctx, func(node Node) error { return node.Remove(ctx) })
}

func (n keyedNode) Tell(ctx context.Context, progress kube.Progress) error {
	return n.try(ctx, func(node Node) error { return node.Tell(ctx, progress) })
}
