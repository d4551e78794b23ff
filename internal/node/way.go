package node

import (
	"context"
	"slices"

	"github.com/afterboot/afterboot/settings"
)

// This file finds the Node for a list that has no kubernetes key, or one that leads nowhere.

// findWay returns the kubeconfig and the Node's name that a neighbour goes by, or the defaults.
// A neighbour's may have a typo, so of several ways it takes one that leads to a Node.
func (c Config) findWay(own *record, others neighbours) settings.Kubernetes {
	if c.Wanted != nil {
		return settings.Kubernetes{}
	}
	return c.chooseWay(own, others)
}

// chooseWay is findWay whatever the list's own key says.
func (c Config) chooseWay(own *record, others neighbours) settings.Kubernetes {
	var ways []settings.Kubernetes
	for _, known := range append(knownWays(own, others), settings.Kubernetes{}) {
		way := settings.Kubernetes{Kubeconfig: known.Kubeconfig, NodeName: known.NodeName} // a secret is its list's alone
		if !slices.Contains(ways, way) && c.Cluster(c.withoutSecret(way)).HasKubelet() {
			ways = append(ways, way)
		}
	}
	if len(ways) == 0 {
		return settings.Kubernetes{}
	}
	if len(ways) == 1 {
		return ways[0]
	}
	return ways[max(0, slices.IndexFunc(ways, c.leadsToNode))]
}

func knownWays(own *record, others neighbours) (ways []settings.Kubernetes) {
	if own.Cordon.exists() { // the list that lent the way may be gone
		ways = append(ways, own.Cordon.Kubernetes)
	}
	for _, n := range others {
		for _, way := range []*settings.Kubernetes{n.key(), n.HealthShownBy} {
			if way != nil {
				ways = append(ways, *way)
			}
		}
		for _, p := range n.Holds {
			ways = append(ways, p.Kubernetes)
		}
	}
	return ways
}

func (c Config) leadsToNode(way settings.Kubernetes) bool {
	ctx, cancel := context.WithTimeout(context.Background(), shortTry)
	defer cancel()
	_, err := c.Cluster(c.withoutSecret(way)).Look(ctx)
	return err == nil
}

// borrowWay is for a caller that holds callLock.
func (k *Keeper) borrowWay() error {
	others, err := k.survey()
	k.borrowedWay = k.findWay(k.readRecord(), others)
	return err
}
