package turn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
)

// maxNamed is how many holders a status names.
const maxNamed = 5

// TimeLayout is how the holders' times are shown.
const TimeLayout = "2006-01-02 15:04 UTC"

// pending says who is in a bid's way. Its text changes only when a holder comes, goes or stops.
func pending(all Holders, b bid, now time.Time) *failure.Error {
	counted := all.against(b, now)
	slices.SortFunc(counted, byAge)
	var others, stopped []string
	for _, h := range counted {
		goesOnByItself := h.State(now) == Live || h.State(now) == Waiting
		if goesOnByItself || !h.isAt(b) {
			others = append(others, h.describe(b, now))
		} else {
			stopped = append(stopped, h.describe(b, now))
		}
	}
	named := slices.Concat(stopped, others) // those that need a person come first
	if len(named) > maxNamed {
		named = append(named[:maxNamed], fmt.Sprintf("and %d more", len(counted)-maxNamed))
	}
	holders := strings.Join(named, "; ")
	if len(stopped) >= b.limit {
		return failure.New(failure.TurnPending,
			"Fix the settings and deploy them, which needs no release. To go on with this change, run `afterboot turns --release VM`.",
			"this change has stopped, as maxUnavailable is %d: %s", b.limit, holders)
	}
	return failure.New(failure.TurnPending, "Wait: this machine goes on by itself when a turn is free. Each holder's own status says what it is at, and `afterboot turns --release VM` frees one that is gone.",
		"no turn is free, as maxUnavailable is %d: %s", b.limit, holders)
}

func byAge(a, b Holder) int {
	return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID), cmp.Compare(a.List, b.List))
}

func (h Holder) describe(b bid, now time.Time) string {
	change := "another change"
	if h.isAt(b) {
		change = "this change"
	} else if h.List != b.list {
		change = fmt.Sprintf("a change of list %q", h.listName())
	}
	switch state := h.State(now); {
	case state == Failed && !h.isAt(b):
		return h.Name + " failed at another change, and has a minute to go first"
	case state == Failed:
		return fmt.Sprintf("%s failed at %s on %s", h.Name, change, h.Heard.UTC().Format(TimeLayout))
	case state == Past:
		return fmt.Sprintf("%s stopped at %s, and left it on %s", h.Name, change, h.Heard.UTC().Format(TimeLayout))
	case state == Waiting:
		return fmt.Sprintf("%s began %s and has been waiting for a turn in another list's rollout since %s", h.Name, change, h.Heard.UTC().Format(TimeLayout))
	case state == Silent:
		return fmt.Sprintf("%s began %s and has been silent since %s", h.Name, change, h.Heard.UTC().Format(TimeLayout))
	default:
		return fmt.Sprintf("%s has been applying %s since %s", h.Name, change, h.Since.UTC().Format(TimeLayout))
	}
}
