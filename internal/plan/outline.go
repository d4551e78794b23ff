package plan

import (
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// Outline is [World.Forecast] for a new machine that is not at hand. Nothing is known of it but the given facts.
func Outline(plain []settings.Step, given fact.Values) []Forecast {
	reading := Reading{Values: given, Stands: true}
	w := World{Request: 1, Records: map[string]Record{}, Readings: map[fact.Source]Reading{fact.System: reading, fact.Metadata: reading, fact.Step: reading}}
	steps := make([]Step, len(plain))
	awaited := map[string][]string{} // by step
	for i, step := range plain {
		awaited[step.Name] = undecided(step, given)
		step.If = onlyKnown(step.If, given)
		step.Rivals = slices.DeleteFunc(slices.Clone(step.Rivals), func(rival string) bool { return len(awaited[rival])+len(awaited[step.Name]) > 0 })
		steps[i] = Step{Step: step, Position: i}
	}
	forecasts := w.Forecast(steps, func(Step) (Inputs, *failure.Error) { return Inputs{}, nil })
	for i, f := range forecasts {
		if names := awaited[f.Name]; len(names) > 0 && f.Outlook != WillSkip {
			forecasts[i] = Forecast{Name: f.Name, Outlook: MayRun, Reason: "depends on " + english.WordSeries(names, "and"), Reboot: f.Reboot}
		}
	}
	return forecasts
}

func isUnknown(name fact.Name, given fact.Values) bool {
	_, isGiven := given.Get(name)
	return name.IsOfMachine() && !isGiven
}

func onlyKnown(condition settings.Condition, given fact.Values) settings.Condition {
	known := maps.Clone(condition)
	maps.DeleteFunc(known, func(name fact.Name, _ []string) bool { return isUnknown(name, given) })
	return known
}

// undecided returns the facts that are not given, and could keep a step from applying.
func undecided(step settings.Step, given fact.Values) (names []string) {
	unless := step.Unless
	for name := range onlyKnown(unless, given) {
		if name.IsOfMachine() && !matches(given, step.Unless, name) {
			unless = nil
		}
	}
	for _, condition := range []settings.Condition{step.If, unless} {
		for name := range condition {
			if isUnknown(name, given) {
				names = append(names, string(name))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
