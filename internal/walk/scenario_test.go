package walk

import (
	"slices"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/settings"
)

// scenario is a few versions of the settings, and the events that may happen to them: in any order, and any number of times.
type scenario struct {
	name     string
	versions []version
	// inOrder says that updates bring each version once, in their order.
	inOrder bool
	events  eventSet
	// deeper has sets of events, each of which -deep adds in a walk of its own.
	deeper     []eventSet
	maxReboots int
	// reaches has what some state must show, so that the scenario cannot pass by missing its subject.
	reaches []sight

	// names has every step of any version, and followers the steps that name each in rerunAfter.
	names     []string
	followers map[string][]string
	// mindsBoots says of each step whether it can matter in which boot it ran, and reboots that some step can ask for one.
	mindsBoots []bool
	reboots    bool
	// mindsPredecessors says that an update can stall on a machine with boot steps, or meet a termination.
	mindsPredecessors bool
	// inspects says that something looks for drift.
	inspects bool
	// usesFacts and undoes say that some step does. consumers has the steps that use each step's output.
	usesFacts, undoes bool
	consumers         map[string][]string
}

// version is one set of settings.
type version struct {
	steps              []plan.Step
	reportSuccessAfter string
	defersReboots      bool
	holdsNode          bool
	takesTurns         bool
	timer              lifecycle.Inspection
	// invalid settings are refused at once. With listIsLost, it takes a download to find that out.
	invalid, listIsLost bool

	names  []string
	inputs []plan.Fingerprint
}

// complete fills in what follows from the versions.
func (s *scenario) complete() {
	s.events |= setOf(calledAway, skipsAreLost) // which other events bring about
	s.maxReboots = 1
	s.inspects = s.events.has(driftCheck) || s.events.has(timerFires)
	s.followers = map[string][]string{}
	s.consumers = map[string][]string{}
	s.versions = slices.Clone(s.versions)
	for i := range s.versions {
		version := &s.versions[i]
		version.names = plan.Names(version.steps)
		for _, step := range version.steps {
			inputs := plan.Inputs{"script": {step.Run}}
			for _, file := range step.Files {
				inputs[plan.FilesPart] = []string{file.URI}
			}
			version.inputs = append(version.inputs, plan.World{Key: key}.Fingerprint(step, inputs))
			outlastsTakeover := (version.takesTurns && step.When == settings.EveryBoot) || (isForTermination(step) && s.events.has(update))
			s.mindsPredecessors = s.mindsPredecessors || outlastsTakeover
			s.usesFacts = s.usesFacts || len(step.Facts) > 0
			s.undoes = s.undoes || step.Undo != ""
			if slices.Contains(s.names, step.Name) {
				continue
			}
			s.names = append(s.names, step.Name)
			reboots := step.Reboot != "" || s.events.has(scriptAsksForReboot) || s.events.has(scriptNeedsReboot)
			s.reboots = s.reboots || reboots
			s.mindsBoots = append(s.mindsBoots, reboots || step.When == settings.EveryBoot || hasProbes(step))
			if producer := producerFor(step); producer != "" {
				s.consumers[producer] = append(s.consumers[producer], step.Name)
			}
			for _, earlier := range step.RerunAfter {
				s.followers[earlier] = append(s.followers[earlier], step.Name)
			}
		}
	}
}

// shape is a step as the settings have it.
type shape = settings.Step

// list returns settings with these steps, which run scripts.
func list(shapes ...shape) version {
	var steps []plan.Step
	for i, step := range shapes {
		step.Run = "script"
		steps = append(steps, plan.Step{Step: step, Kind: plan.Kind{OutlastsRequest: true, EndsAtDeadline: true}, Position: i})
	}
	return version{steps: steps}
}

// with returns the settings after an edit of their first step.
func (v version) with(edit func(*plan.Step)) version {
	v.steps = slices.Clone(v.steps)
	edit(&v.steps[0])
	return v
}

func newScript(step *plan.Step)   { step.Run = "edited" }
func newRevision(step *plan.Step) { step.Revision = "2" }
func newFiles(step *plan.Step)    { step.Files = []settings.File{{URI: "other"}} }

// andEdited returns the settings, and the same with another script for their first step.
func (v version) andEdited() []version { return []version{v, v.with(newScript)} }

func (v version) alone() []version { return []version{v} }

func (v version) deferring() version {
	v.defersReboots = true
	return v
}

func (v version) reportingEarly() version {
	v.reportSuccessAfter = v.steps[0].Name
	return v
}

func (v version) holding() version {
	v.holdsNode = true
	return v
}

func (v version) rolling() version {
	v.takesTurns = true
	return v
}

func (v version) timed(inspection lifecycle.Inspection) version {
	v.timer = inspection
	return v
}

func hasCheck(step plan.Step) bool { return step.Check != "" || step.Kind.ChecksItself }

func hasProbes(step plan.Step) bool { return hasCheck(step) || step.Verify != "" }

func asWrite(step *plan.Step) { step.Kind.ChecksItself = true }

func withVerify(step *plan.Step) { step.Verify = "verify" }

func asWait(step *plan.Step) { step.Kind = plan.Kind{Interruptible: true, EndsAtDeadline: true} }

func asCustomScript(step *plan.Step) {
	step.When = settings.EveryUpdate
	step.Kind = plan.Kind{WhenInterrupted: &failure.Error{Code: failure.Interrupted, Cause: "cut off"}}
}
