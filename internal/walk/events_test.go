package walk

// event is something that Afterboot does not decide.
type event int

// Events that come from outside, between any two of the runner's records.
const (
	runnerGoesOn event = iota
	crash
	boot
	deadline
	fault
	update
	updateUnderSameNumber
	enableAgain
	apply
	disable
	rerun
	earlyStart
	clusterChanges
	fleetChanges
	azureRunsOut
	heldUp
	carrierCalls
	resize
	driftCheck
	timerFires
	terminationNotice
	terminationGoes
	removal
	uninstall

	// The other events are the ways in which something can turn out.
	goesWell
	scriptFails
	scriptAsksForReboot
	scriptNeedsReboot
	scriptCrashesMachine
	shutdownInScript
	shutdownCalledOff
	probeFails
	probeTimesOut
	fetchFails
	allowanceEnds
	pathIsMissing
	rebootIsRequired
	rebootFails
	drainIsBlocked
	certificateIsMissing
	calledAway
	skipsAreLost
	crashAfterStatus
	factsAreAway
	outputDiffers
	scriptFailsUntouched
	eventCount
)

var eventNames = [eventCount]string{
	runnerGoesOn:          "the runner goes on",
	crash:                 "the runner is killed",
	boot:                  "the machine boots",
	deadline:              "the deadline passes",
	fault:                 "the runner meets a fault of the machine",
	update:                "the agent enables a new number",
	updateUnderSameNumber: "the agent enables other settings under the same number",
	enableAgain:           "the agent repeats its enable",
	apply:                 "a person applies settings",
	disable:               "the agent disables the extension",
	rerun:                 "a person asks for a rerun",
	earlyStart:            "the machine boots with an early start",
	clusterChanges:        "the API server changes",
	fleetChanges:          "the other machines take every turn, or free one",
	azureRunsOut:          "Azure's limit is near",
	heldUp:                "another list has the floor",
	carrierCalls:          "a carrier calls, or comes back",
	resize:                "the machine's size changes",
	driftCheck:            "a person asks for a look for drift",
	timerFires:            "the timer fires",
	terminationNotice:     "the poller finds a termination",
	terminationGoes:       "the termination's event goes",
	removal:               "a person removes the list",
	uninstall:             "the agent removes the list",
	factsAreAway:          "the metadata service is away",
	scriptFailsUntouched:  "the script fails before it has changed anything",
	outputDiffers:         "the script gives the other output",
	drainIsBlocked:        "the drain is blocked",
	goesWell:              "that goes well",
	scriptFails:           "the script fails",
	scriptAsksForReboot:   "the script exits with 194",
	scriptCrashesMachine:  "the script reboots the machine by force",
	shutdownInScript:      "a shutdown cuts the script off",
	shutdownCalledOff:     "the shutdown comes to no reboot",
	probeFails:            "the probe fails",
	probeTimesOut:         "the probe times out",
	fetchFails:            "fetching fails",
	allowanceEnds:         "the allowance is used up",
	pathIsMissing:         "a path in waitFor is missing",
	scriptNeedsReboot:     "the script exits with 3010",
	rebootIsRequired:      "the system asks for a reboot",
	rebootFails:           "no reboot comes",
	certificateIsMissing:  "the certificate is missing",
	calledAway:            "the wait is cancelled",
	skipsAreLost:          "the staged records are lost",
	crashAfterStatus:      "the runner is killed before it can note that",
}

func (e event) String() string { return eventNames[e] }

// eventSet has a bit for each event.
type eventSet uint64

func setOf(events ...event) (set eventSet) {
	for _, e := range events {
		set |= 1 << e
	}
	return set
}

func (s eventSet) has(e event) bool { return s&(1<<e) != 0 }

// when returns the event if it is possible, and otherwise one that pick leaves out.
func when(possible bool, e event) event {
	if possible {
		return e
	}
	return eventCount
}

// pick is a fork in the walk: each of these events happens, in a state of its own. The scenario must list all but the first.
func (v *vm) pick(usual event, others ...event) event {
	ways := append(make([]event, 0, eventCount), usual)
	for _, e := range others {
		if v.events.has(e) {
			ways = append(ways, e)
		}
	}
	picked := ways[v.route.choose(len(ways))]
	if picked != runnerGoesOn && picked != goesWell {
		v.note("*", picked)
	}
	return picked
}

// happens forks on one mishap, and reports whether this is the state in which it happens.
func (v *vm) happens(mishap event) bool { return v.pick(goesWell, mishap) == mishap }
