package node

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/settings"
)

// This file makes one AfterbootHealthy of the outcomes of all lists.

// outcomes has the health of each list that shows one.
type outcomes map[listname.Name]report.Health

func (all neighbours) outcomes() outcomes {
	shown := outcomes{}
	for _, n := range all {
		switch {
		case n.Health != nil:
			shown[n.store.Name] = *n.Health
		case n.showsHealth(): // an earlier version noted only the way
			shown[n.store.Name] = report.HealthOf(n.queue)
		}
	}
	return shown
}

// worst names the lists that it speaks of, unless the default list is the only one. There must be an outcome.
func (o outcomes) worst() kube.Health {
	names := slices.SortedFunc(maps.Keys(o), func(a, b listname.Name) int {
		return cmp.Or(cmp.Compare(severity(o[b]), severity(o[a])), cmp.Compare(a, b))
	})
	worst := o[names[0]]
	health := kube.Health{Reason: worst.Reason, Message: worst.Message, Healthy: worst.Healthy}
	if len(names) == 1 && names[0] == listname.Default {
		return health
	}
	asBad := slices.DeleteFunc(names, func(name listname.Name) bool { return severity(o[name]) < severity(worst) })
	subject := report.Lists(asBad)
	if len(asBad) > 1 && !worst.Healthy { // each has a failure of its own
		subject += " are unhealthy. In " + report.Lists(asBad[:1])
	}
	health.Message = about(subject, asBad[0].InCommands(worst.Message))
	return health
}

func severity(h report.Health) int {
	switch {
	case !h.Healthy:
		return 2
	case h.Reason == failure.TurnPending.String():
		return 1
	}
	return 0
}

// about puts the lists first, since a long message is cut short.
func about(lists, message string) string {
	return strings.ToUpper(lists[:1]) + lists[1:] + ": " + message
}

// showWorst sets AfterbootHealthy, or takes it away if no list shows it. The caller must hold callLock and the node lock.
func (k *Keeper) showWorst(way settings.Kubernetes, shown outcomes, others neighbours) error {
	show := method(Node.WithdrawHealth)
	if len(shown) > 0 {
		show = func(ctx context.Context, n Node) error { return n.ShowHealth(ctx, shown.worst()) }
	}
	err := k.try(way, show)
	if kube.IsAbsent(err) && others.some(neighbour.showsHealth) { // which tell of this list too, whether its own way works or not
		return k.try(k.chooseWay(k.readRecord(), others), show)
	}
	return err
}
