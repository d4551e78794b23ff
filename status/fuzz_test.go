package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/afterboot/afterboot/integration-test/bed/growth"
	"github.com/afterboot/afterboot/integration-test/bed/mutate"
)

// FuzzFit blows a text up into a status that is too big. What is left must be a file that the
// agent takes, with the state, the headline and the failed step in it.
func FuzzFit(f *testing.F) {
	mutate.Add(f, 12, "Failed\n€😀\x00\xff<\u2028", "x", "\xf0\x9f\x98\n\n\"")
	f.Fuzz(func(t *testing.T, data []byte) {
		long := strings.Repeat(string(data), 1+40_000/(len(data)+1))
		s := Status{State: Error, Operation: string(data), Message: "headline\n" + long, Substatus: []Substatus{
			{Name: long, State: Success, Message: long}, {Name: "failed", State: Error, Message: "why\n" + long}, {State: Transitioning, Message: Pending + long},
		}}
		file := fit(s, time.Time{})
		var reports []report
		if err := json.Unmarshal(file, &reports); err != nil || len(file) > MaxSize || !utf8.Valid(file) {
			t.Fatalf("the agent would not take these %d bytes (%v)", len(file), err)
		}
		got := reports[0].status()
		if got.State != Error || !strings.HasPrefix(got.Message, "headline\n") || len(got.Substatus) != 3 || !strings.HasPrefix(got.Substatus[1].Message, "why\n") {
			t.Errorf("got %.300v", got)
		}
		if utf8.Valid(data) && !strings.ContainsRune(long, utf8.RuneError) && strings.ContainsRune(fmt.Sprint(got), utf8.RuneError) {
			t.Error("a character was cut in two")
		}
	})
}

func TestCostGrowsNoFasterThanTheSteps(t *testing.T) {
	growth.Linear(t, 100, func(count int) func() {
		s := Status{State: Success}
		for i := range count {
			s.Substatus = append(s.Substatus, Substatus{Name: fmt.Sprint(i), State: Success, Message: "Succeeded\n" + strings.Repeat("x", 1500)})
		}
		return func() { fit(s, time.Time{}) }
	})
}
