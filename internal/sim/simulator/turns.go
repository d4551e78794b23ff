//go:build linux

package simulator

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"

	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/internal/turn"
)

// withTurns keeps each blob that a rollout names in memory, and leaves all other requests to rest.
func withTurns(goals []Goal, metadata *sim.Metadata, story *narrator, rest http.Handler) http.HandlerFunc {
	users := map[string][]listname.Name{}
	for _, goal := range goals {
		if goal.settings.Rollout == nil {
			continue
		}
		u, err := url.Parse(goal.settings.Rollout.Blob)
		if err == nil && u.Host != "" && !slices.Contains(users[u.Host+u.Path], goal.List) {
			users[u.Host+u.Path] = append(users[u.Host+u.Path], goal.List)
		}
	}
	blobs := map[string]*sim.SharedBlob{}
	for address, lists := range users {
		blobs[address] = &sim.SharedBlob{Metadata: metadata, Written: func(content []byte) { story.turns(lists, content) }}
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if blob := blobs[r.Host+r.URL.Path]; blob != nil {
			blob.ServeHTTP(w, r)
		} else {
			rest.ServeHTTP(w, r)
		}
	}
}

// turns tells of a write to the blob in which these lists take turns, and which no other machine shares.
func (n *narrator) turns(lists []listname.Name, content []byte) {
	var written struct{ Holders turn.Holders }
	_ = json.Unmarshal(content, &written) // a script may write anything
	var news string
	switch {
	case len(written.Holders) == 0:
		news = "the turn is given back"
	case written.Holders[0].Failed:
		news = "the turn is marked as failed"
	case written.Holders[0].Heard.Equal(written.Holders[0].Since):
		news = "a turn is taken"
	default:
		return
	}
	if n.namesLists {
		news = nameLists(lists) + ": " + news
	}
	n.tell("storage", news)
}
