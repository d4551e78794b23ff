//go:build linux

package simulator

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/internal/turn"
)

// withTurns keeps each blob that a rollout names in memory, and leaves all other requests to rest.
func withTurns(goals []Goal, metadata *sim.Metadata, story *narrator, rest http.Handler) http.HandlerFunc {
	blobs := map[string]*sim.SharedBlob{}
	for _, goal := range goals {
		if goal.settings.Rollout == nil {
			continue
		}
		if u, err := url.Parse(goal.settings.Rollout.Blob); err == nil && u.Host != "" {
			blobs[u.Host+u.Path] = &sim.SharedBlob{Metadata: metadata, Written: story.turnsIn(u.Path)}
		}
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if blob := blobs[r.Host+r.URL.Path]; blob != nil {
			blob.ServeHTTP(w, r)
		} else {
			rest.ServeHTTP(w, r)
		}
	}
}

// turnsIn returns what tells of each write to a blob of turns, which no other machine shares.
func (n *narrator) turnsIn(blob string) func(content []byte) {
	var where string
	if n.namesLists { // a reboot takes a turn in the other lists' blobs too
		where = ", in " + blob
	}
	var before map[listname.Name]string
	return func(content []byte) {
		now := turnsOfLists(content)
		for _, list := range slices.Sorted(maps.Keys(before)) {
			if now[list] == "" {
				n.tell("storage", n.about(list, "the turn is given back"+where))
			}
		}
		for _, list := range slices.Sorted(maps.Keys(now)) {
			if now[list] != before[list] {
				n.tell("storage", n.about(list, now[list]+where))
			}
		}
		before = now
	}
}

// turnsOfLists says how each list's entry stands.
func turnsOfLists(content []byte) map[listname.Name]string {
	var written struct{ Holders turn.Holders }
	_ = json.Unmarshal(content, &written) // a script may write anything
	turns := map[listname.Name]string{}
	for _, holder := range written.Holders {
		switch list := cmp.Or(holder.List, listname.Default); {
		case holder.MovedOn:
		case holder.Failed:
			turns[list] = "the turn is marked as failed"
		default:
			turns[list] = "a turn is taken"
		}
	}
	return turns
}
