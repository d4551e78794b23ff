package lifecycle

import (
	"cmp"
	"fmt"
	"path/filepath"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/request"
)

// This file has the events by which a request comes in, and takes over or is refused.

// Arrived says that `enable` or `apply` has brought a request, which may be one that has been here before.
type Arrived struct {
	Request request.Request `json:"request"`
	Boot    string          `json:"boot"`
	// Digest and Style are set if the settings could be opened.
	Digest string        `json:"digest,omitempty"`
	Style  request.Style `json:"style,omitempty"`
	// NeedsList says that their steps have yet to be fetched.
	NeedsList bool `json:"needsList,omitempty"`
	// Otherwise Why says why not. Only a missing certificate is waited for.
	Why *failure.Error `json:"why,omitempty"`
}

// IsRefused reports whether the settings will never be usable.
func (e Arrived) IsRefused() bool { return e.Why != nil && e.Why.Code != failure.CertificateMissing }

func (e Arrived) apply(t *transition) {
	if e.Request.Files == nil {
		t.Paused = false
	}
	t.Early = nil
	if !e.IsRefused() {
		t.callOffRemoval()
	}
	r := &Record{Request: e.Request, Digest: e.Digest, Style: e.Style, Obstacle: e.Why, SavedAt: e.Request.Received}
	t.keepCarrier(r)
	t.followAgentsFolder(r)
	mayBeRepeat := !e.IsRefused() || r.hasEnvelopeOf(t.Displaced) // a refusal that an `apply` has come after is no news
	if mayBeRepeat && t.recognize(r, e.Boot) {
		return
	}

	t.LastID++
	r.ID = t.LastID
	t.countRetry(r)
	r.Usable = e.Why == nil && !e.NeedsList
	t.tell(r)
	letsWaitingGoFirst := t.Waiting != nil && t.Waiting.Usable && !r.Usable && !r.SharesStatus(t.Waiting.Request)
	switch {
	case e.IsRefused():
		r.end(Failed, e.Why)
		t.Refused = r
		t.notify(r.Request, e.Why)
	case letsWaitingGoFirst:
		t.overtake(r, &t.Following, &t.Refused)
		t.Following = r
	default:
		t.overtake(r, &t.Waiting, &t.Following, &t.Refused)
		t.Waiting = r
		if e.Why != nil {
			t.notify(r.Request, nil)
		}
	}
}

// keepCarrier sees to it that a person who joins a carrier's run does not bring its reboot forward.
func (t *transition) keepCarrier(r *Record) {
	byPerson := r.Files != nil && r.Carrier == nil
	isParked := t.Current != nil && t.Current.Parking != nil
	unfinished := t.Waiting != nil || t.Current.UnderWay() || isParked
	if !byPerson || !unfinished {
		return
	}
	latest := t.Latest()
	wouldPassForItsReturn := latest.Verdict != Open && latest.Carrier != nil && latest.Carrier.ComesBack()
	if !wouldPassForItsReturn {
		r.Carrier = latest.Carrier
	}
}

// followAgentsFolder has the request in force report beside a later one. After an upgrade that is a new folder.
func (t *transition) followAgentsFolder(later *Record) {
	if later.Agent == nil || t.Current == nil || t.Current.Agent == nil {
		return
	}
	agent := *t.Current.Agent
	agent.StatusFile = filepath.Join(filepath.Dir(later.Agent.StatusFile), filepath.Base(agent.StatusFile))
	agent.LogDir = later.Agent.LogDir
	agent.EventsDir = later.Agent.EventsDir
	t.Current.Agent = &agent
}

// recognize deals with a request that has been seen before, and reports whether this is one.
// Such a request repeats nothing: it renews the paths, and gets the status that is true of it.
func (t *transition) recognize(r *Record, boot string) bool {
	switch {
	case r.repeats(t.Displaced), r.hasEnvelopeOf(t.Displaced):
		t.renew(t.Displaced, r, &t.Waiting, &t.Following, &t.Refused)
	case r.repeats(t.Refused) && t.Refused.Agent != nil:
		t.renew(t.Refused, r)
	case r.repeats(t.Following):
		t.renew(t.Following, r)
		t.overtake(r, &t.Refused)
	case r.repeats(t.Waiting):
		t.renew(t.Waiting, r, &t.Following)
		t.overtake(r, &t.Refused)
	case !r.repeats(t.Current):
		return false
	case r.Files != nil && t.Current.Verdict != Open && !r.onlyAsksForResult(t.Current):
		return false // `apply` joins a run of the same settings while it lasts. After that it is an update.
	default:
		t.repeatCurrent(r, boot)
		t.overtake(r, &t.Refused)
	}
	return true
}

// onlyAsksForResult reports whether a carrier has come back for the verdict on its own deployment, and is owed no further try.
func (r *Record) onlyAsksForResult(known *Record) bool {
	if !r.Carrier.Continues(known.Carrier) {
		return false
	}
	return known.Verdict != Failed || known.Retried >= r.Carrier.Retries
}

// countRetry is for a carrier that comes back to a failure, and gets a new request.
func (t *transition) countRetry(r *Record) {
	if r.repeats(t.Current) && r.Carrier.Continues(t.Current.Carrier) {
		r.Retried = t.Current.Retried + 1
	}
}

// repeats reports whether a request has settings that have been opened before. The envelope tells if a rotation has taken their key.
func (r *Record) repeats(known *Record) bool {
	wasOpened := known != nil && known.Digest != ""
	return wasOpened && (r.Digest == known.Digest || r.hasEnvelopeOf(known))
}

// hasEnvelopeOf reports whether a request came from the same file of the guest agent as a known one, which may be nil.
func (r *Record) hasEnvelopeOf(known *Record) bool {
	return known != nil && known.EnvelopeDigest != "" && known.EnvelopeDigest == r.EnvelopeDigest
}

// renew gives a known request the paths of its repeat, which overtakes the later requests in some places.
// If the guest agent only repeats itself, an `apply` keeps its place.
func (t *transition) renew(known, repeat *Record, places ...**Record) {
	for _, place := range places {
		if *place != nil && ((*place).Files == nil || repeat.Files != nil) {
			t.overtake(repeat, place)
		}
	}
	repeat.ID = known.ID
	known.Request = repeat.Request
	known.regainSecrets(repeat.Received)
	t.tell(known)
}

func (t *transition) repeatCurrent(repeat *Record, boot string) {
	current := t.Current
	joinsEarlyRun := current.Early != nil && repeat.Agent != nil
	t.renew(current, repeat, &t.Waiting, &t.Following)
	if repeat.Agent != nil { // these are the settings that the agent will repeat from now on
		t.Displaced = nil
	}

	final, why := current.Ending()
	succeeded := final && why == nil
	switch {
	case joinsEarlyRun && !succeeded: // the agent's environment may open a way that was shut
		current.retry()
	case current.Verdict == Blocked && current.Boot != boot:
		current.reopen()
	case current.Verdict == Open: // whatever stopped the runner is about to be tried again
		current.Setback = nil
	case current.UnderWay():
		current.Outcomes = "" // this status has boot steps in mid-run, so their end is news
	}
	if current.Activity == Rebooting && current.Boot != boot {
		current.Activity = InPass
	}
}

// retry asks for a pass from the top, since what may have failed the request is over.
func (r *Record) retry() {
	r.Retry = cmp.Or(r.StoppedAt(), r.Retry)
	r.reopen()
}

// overtake empties some places for a later request. One that was never in force gets a final status.
// The places come in the order of their requests, so that the guest agent's latest ends up as the displaced one.
func (t *transition) overtake(later *Record, places ...**Record) {
	for _, place := range places {
		r := *place
		*place = nil
		if r != nil && r.Verdict == Open {
			r.end(Failed, Superseded())
		}
		switch {
		case r == nil:
		case r.SharesStatus(later.Request): // the file is the later one's now
			r.Untold = false
		case r.Agent != nil && later.Files != nil:
			t.Displaced = r
		}
	}
}

// Opened says that the runner has opened the waiting request's settings, whose certificate came late.
type Opened struct {
	Boot   string
	Digest string
	Style  request.Style
}

func (e Opened) apply(t *transition) {
	r := t.Waiting
	r.Digest = e.Digest
	r.Style = e.Style
	r.Obstacle = nil
	if !e.Style.IsCustomScript() { // only that inherits all of the agent's environment
		r.Env = r.Env.Essential()
	}
	refused := t.Refused
	t.Waiting = nil
	t.Refused = nil
	if !t.recognize(r, e.Boot) {
		t.Waiting = r
	}
	t.Refused = refused // which came later, and so stays the latest
}

// FoundUsable says that the waiting request's settings are open, and its steps known.
type FoundUsable struct{}

func (FoundUsable) apply(t *transition) { t.Waiting.Usable = true }

// Obstructed says that a request's settings cannot be used yet, and are tried again.
type Obstructed struct {
	ID  int
	Why *failure.Error
}

func (e Obstructed) apply(t *transition) {
	r := t.Find(e.ID)
	switch {
	case r == nil:
	case r.Verdict == Open:
		r.Obstacle = e.Why
		r.Setback = nil
		t.tell(r)
	case isSecretsGone(e.Why): // boot steps wait for their secrets too
		r.Obstacle = e.Why
	}
}

// Refused says that the waiting request will never be usable. The guest agent's repeats of it get the same status.
type Refused struct{ Why *failure.Error }

func (e Refused) apply(t *transition) {
	r := t.Waiting
	t.Waiting = nil
	r.end(Failed, e.Why)
	if t.Refused == nil && t.Following == nil {
		t.Refused = r
		t.notify(r.Request, e.Why)
	}
}

// TookOver says that the waiting request is put in force. Steps is nil if its list is still to be fetched.
type TookOver struct {
	Boot  string
	Now   time.Time
	Steps []string
	// Ran has the requests behind the steps' latest successes and attempts.
	Ran []int
}

func (e TookOver) apply(t *transition) {
	earlier := t.Current
	r := t.Waiting
	t.Waiting = nil
	t.Current = r
	t.Notice = nil
	r.Steps = e.Steps
	r.Obstacle = nil
	r.Activity = InPass
	r.Boot = e.Boot
	r.SavedAt = e.Now
	if r.Files == nil {
		t.Displaced = nil
	}
	if earlier == nil {
		return
	}

	t.keepPredecessor(earlier, e.Ran)
	if final, why := earlier.Ending(); final {
		t.EarlierFailure = why
	} else {
		earlier.end(Failed, Superseded())
	}
	earlier.Activity = Idle
	if r.Files != nil && earlier.Files == nil && t.Displaced == nil {
		t.Displaced = earlier
	}
}

// EarlyOrdered says that `afterboot early` wants the settings fetched.
type EarlyOrdered struct{ Order Order }

func (e EarlyOrdered) apply(t *transition) {
	personHasTakenOver := t.Current != nil && t.Current.Files != nil
	if !personHasTakenOver {
		t.Early = &e.Order
		t.Notice = nil // which could keep the order waiting, and which the guest agent brings again
	}
}

// EarlyDropped says that an early start leaves the settings to the guest agent.
type EarlyDropped struct{}

func (EarlyDropped) apply(t *transition) { t.Early = nil }

// CheckEarly returns why settings that an early start has fetched under this number are not to be used, or nil.
// The platform's answer may be stale, and a number that has restarted is for `enable` to judge.
func (q Queue) CheckEarly(fetched int) error {
	for _, r := range []*Record{q.Current, q.Refused} {
		if r == nil {
			continue
		}
		if sequence, has := r.Sequence(); has && fetched <= sequence {
			return fmt.Errorf("sequence number %d is not above this machine's %d", fetched, sequence)
		}
	}
	return nil
}
