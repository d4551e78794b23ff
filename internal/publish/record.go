package publish

import (
	"time"

	"github.com/afterboot/afterboot/internal/fleet"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// Commands write the first record, and only a writer the second. Neither holds a URL or a credential.
const (
	arrivalRecord   = "latestArrival"
	publishedRecord = "published"
)

// arrival asks for a look at the list, since settings have come.
type arrival struct {
	Received time.Time `json:"received"`
	// Label is that of those settings, if it is public. It outlasts the files of a carrier that has been refused.
	Label string `json:"label,omitempty"`
}

// published is what outputUri has.
type published struct {
	// Answered is the latest arrival that has had its look.
	Answered time.Time `json:"answered,omitzero"`
	// VM stays as it was in the first entry that arrived, or a silent metadata service would give the machine a second one.
	VM fleet.VM `json:"vm,omitzero"`
	// Received is by a request's ID. The request's own time is renewed whenever it is repeated, as at a boot.
	Received map[int]time.Time `json:"received,omitempty"`
	// Resting is by destination. It has the digest of the entry there, or "" if that is unknown or needs a heartbeat.
	Resting map[string]string `json:"resting,omitempty"`
	// Heard is a time of the storage service, from one of its answers.
	Heard time.Time `json:"heard,omitzero"`
}

// NoteArrival returns the change that has the runner look at the list, for settings that have come at this time. Read may be nil.
func NoteArrival(received time.Time, read *settings.Settings) store.Change {
	latest := arrival{Received: received}
	if read != nil && !read.IsProtected("label") {
		latest.Label = redact.Redactor{}.String(read.Label)
	}
	change := store.Change{}
	store.Put(change, arrivalRecord, latest)
	return change
}

// HasNews reports whether settings have come that no publisher has looked at.
func HasNews(s *store.Store) bool {
	latest, _ := store.Load[arrival](s, arrivalRecord) // damage is for the queue's reader to report
	known, _ := store.Load[published](s, publishedRecord)
	return !latest.Received.Equal(known.Answered)
}

// HasEntry reports whether some outputUri has an entry of this list, or is owed one.
func HasEntry(s *store.Store) bool {
	known, _ := store.Load[published](s, publishedRecord) // damage is for the queue's reader to report
	return len(known.Resting) > 0 || HasNews(s)
}
