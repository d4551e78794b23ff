package plan_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/vmkey"
	"github.com/afterboot/afterboot/settings"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func inputs(s plan.Step) (plan.Inputs, *failure.Error) {
	return plan.Inputs{"script": {s.Run}, "files": nil}, nil
}

func newWorld() plan.World {
	return plan.World{Request: 1, Boot: "first", Key: vmkey.Key("key"), Records: map[string]plan.Record{}}
}

// pass makes one pass in which every step succeeds, and returns "name: reason" for those that ran.
func pass(w plan.World, steps ...plan.Step) (ran []string) {
	for _, s := range steps {
		in, _ := inputs(s)
		switch move := w.Next(s, plan.Findings{Inputs: w.Fingerprint(s, in), Prepared: true}); move.Verb {
		case plan.Save:
			w.Records[s.Name] = move.Record
		case plan.Run:
			w.Records[s.Name] = w.Started(s, move.Decision)
			w.Records[s.Name] = w.EndedWell(s, false)
			ran = append(ran, s.Name+": "+move.Decision.Reason)
		default:
		}
	}
	return ran
}

func TestEachRunHasItsReason(t *testing.T) {
	for want, change := range map[string]func(*plan.World, *plan.Step){
		"script changed":     func(_ *plan.World, s *plan.Step) { s.Run = "other" },
		"timestamp changed":  func(w *plan.World, _ *plan.Step) { w.Timestamp = new(int64(0)) },
		"every update":       func(_ *plan.World, s *plan.Step) { s.When = settings.EveryUpdate },
		"every boot":         func(w *plan.World, s *plan.Step) { s.When, w.Boot = settings.EveryBoot, "second" },
		"asked to run again": func(w *plan.World, _ *plan.Step) { r := w.Records["a"]; r.RerunIn = w.Request; w.Records["a"] = r },
		"revision, script and timestamp changed": func(w *plan.World, s *plan.Step) {
			s.Run, s.Revision, w.Timestamp = "other", "2", new(int64(1))
		},
	} {
		w, s := newWorld(), plan.Step{Step: settings.Step{Name: "a", Run: "x"}}
		pass(w, s)
		w.Request++
		change(&w, &s)
		if got := pass(w, s); !slices.Equal(got, []string{"a: " + want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func drawSteps(t *rapid.T) []plan.Step {
	var steps []plan.Step
	var earlier []string
	for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b", "c", "d"}), rapid.ID).Draw(t, "names") {
		s := plan.Step{Step: settings.Step{
			Name: name,
			Run:  rapid.SampledFrom([]string{"x", "y"}).Draw(t, "run"),
			When: rapid.SampledFrom([]settings.When{settings.OnChange, settings.Once, settings.EveryBoot, settings.EveryUpdate}).Draw(t, "when"),
		}}
		s.RerunAfter = earlier[:rapid.IntRange(0, len(earlier)).Draw(t, "rerunAfter")]
		steps, earlier = append(steps, s), append(earlier, name)
	}
	return steps
}

func TestAForecastComesTrueAndASecondPassRunsNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld()
		for range 5 {
			w.Request++
			w.Boot = fmt.Sprint(w.Boot, rapid.SampledFrom([]string{"", "+"}).Draw(t, "reboot"))
			steps := drawSteps(t)
			var foreseen []string
			for _, f := range w.Forecast(steps, inputs) {
				if f.Outlook == plan.WillRun {
					foreseen = append(foreseen, f.Name+": "+f.Reason)
				}
			}
			if diff := cmp.Diff(foreseen, pass(w, steps...)); diff != "" {
				t.Fatalf("-forecast +ran:\n%s", diff)
			}
			if again := pass(w, steps...); again != nil {
				t.Fatalf("a second pass ran %q", again)
			}
		}
	})
}
