package status_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/status"
)

func steps(count, nameLength int, state status.State, message string) []status.Substatus {
	list := make([]status.Substatus, count)
	for i := range list {
		list[i] = status.Substatus{Name: fmt.Sprintf("%0*d", nameLength, i), State: state, Message: message}
	}
	return list
}

func output(firstLine string, size int) string {
	return firstLine + "\n" + strings.Repeat("€", size/3) + "the end"
}

func TestOutputShrinksBeforeAnyStepIsLeftOut(t *testing.T) {
	list := steps(100, 8, status.Success, output("Succeeded", 4096))
	list[99] = status.Substatus{Name: "bad", State: status.Error, Message: output("Failed", 4096)}
	got := upload(t, t.TempDir(), status.Status{State: status.Error, Substatus: list}).Substatus
	if len(got) != 100 || got[99] != list[99] {
		t.Fatalf("%d entries, ending in %.80v", len(got), got[len(got)-1])
	}
	for _, sub := range got[:99] {
		if !strings.HasPrefix(sub.Message, "Succeeded\n[earlier output left out]\n...€") || !strings.HasSuffix(sub.Message, "€the end") || len(sub.Message) < 1000 {
			t.Fatalf("%d bytes: %q", len(sub.Message), sub.Message)
		}
	}
}

func TestAThousandStepsEndInACountAndKeepWhatMatters(t *testing.T) {
	list := steps(1000, 64, status.Success, output("Succeeded in 1.2s (first run)", 300))
	for i := 951; i < 1000; i++ {
		list[i].State, list[i].Message = status.Transitioning, status.Pending
	}
	list[900].State, list[900].Message = status.Error, output("Failed", 2000)
	list[950].State, list[950].Message = status.Transitioning, output("Running", 2000)

	got := upload(t, t.TempDir(), status.Status{State: status.Transitioning, Substatus: list}).Substatus
	kept := len(got) - 1
	if got[kept-2] != list[900] || got[kept-1] != list[950] || kept < 500 {
		t.Errorf("kept %d, ending in %.80v", kept, got[kept-2:])
	}
	more := 1000 - kept
	want := status.Substatus{Name: fmt.Sprint(more, " more"), State: status.Transitioning,
		Message: fmt.Sprintf("%d more did not fit in the status: %d success, 49 transitioning", more, more-49)}
	if got[kept] != want {
		t.Errorf("got %+v, want %+v", got[kept], want)
	}
}

func TestAThousandFailuresAreAllNamed(t *testing.T) {
	for _, state := range []status.State{status.Error, status.Warning, status.Transitioning} {
		got := upload(t, t.TempDir(), status.Status{State: status.Error, Substatus: steps(1000, 64, state, output("Not well", 200))})
		if len(got.Substatus) != 1000 || len(got.Substatus[999].Name) != 64 {
			t.Errorf("%s: %d entries", state, len(got.Substatus))
		}
	}
}

func TestFailuresWhoseNamesAloneOverflowAreCountedAsAnError(t *testing.T) {
	got := upload(t, t.TempDir(), status.Status{State: status.Error, Substatus: steps(600, 250, status.Error, "")}).Substatus
	if last := got[len(got)-1]; last.State != status.Error || last.Name != fmt.Sprint(601-len(got), " more") {
		t.Errorf("ends in %+v", last)
	}
}

func TestCustomScriptsMessageIsNeverCut(t *testing.T) {
	for _, unit := range []string{"x", "\x01", "\xff\x01", `"`, "\uFFFD"} {
		tail := strings.Repeat(unit, 4096/len(unit))
		message := "Enable failed: failed to execute command: command terminated with exit status=1\n[stdout]\n" + tail + "\n[stderr]\n" + tail
		got := upload(t, t.TempDir(), status.Status{State: status.Error, Message: message,
			Substatus: steps(40, 8, status.Error, output("Failed", 4096))})
		if got.Message != strings.ToValidUTF8(message, "\uFFFD") {
			t.Errorf("tails of %q were changed", unit)
		}
	}
}

func TestAHugeMessageKeepsItsStartAndEnd(t *testing.T) {
	for _, start := range []string{"Refused\n", "Refused on one line "} {
		got := upload(t, t.TempDir(), status.Status{State: status.Error, Message: start + strings.Repeat("é\x02", 50_000) + "end"}).Message
		if !strings.HasPrefix(got, start) || !strings.HasSuffix(got, "\x02end") || strings.Contains(got, "\uFFFD") {
			t.Errorf("got %.40q, %d bytes", got, len(got))
		}
	}
}

func TestAnyStatusFitsInOrderAndKeepsItsFailures(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "8", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	states := []status.State{status.Success, status.Transitioning, status.Warning, status.Error}
	text := rapid.Custom(func(t *rapid.T) string {
		unit := rapid.SampledFrom([]string{"x", "\x00", "\xff", "😀", "a\n"}).Draw(t, "unit")
		return strings.Repeat(unit, rapid.SampledFrom([]int{0, 30, 900}).Draw(t, "count"))
	})
	rapid.Check(t, func(t *rapid.T) {
		s := status.Status{State: status.Error, Message: strings.Repeat(text.Draw(t, "message"), 40)}
		for range 3 {
			state, message := rapid.SampledFrom(states).Draw(t, "state"), text.Draw(t, "output")
			for range rapid.SampledFrom([]int{200, 20, 1}).Draw(t, "steps") {
				s.Substatus = append(s.Substatus, status.Substatus{Name: fmt.Sprintf("%064d", len(s.Substatus)), State: state, Message: message})
			}
		}
		var names []string
		for _, sub := range upload(t, dir, s).Substatus {
			names = append(names, sub.Name)
		}
		if !slices.IsSorted(names) {
			t.Fatalf("out of order: %v", names)
		}
		for _, sub := range s.Substatus {
			if _, kept := slices.BinarySearch(names, sub.Name); !kept && sub.State != status.Success {
				t.Fatalf("left out %s, which is %s", sub.Name, sub.State)
			}
		}
	})
}

func BenchmarkWriteAThousandSteps(b *testing.B) {
	path := status.Path(b.TempDir(), 0)
	s := status.Status{State: status.Success, Substatus: steps(1000, 20, status.Success, output("Succeeded in 1.2s (first run)", 4096))}
	for b.Loop() {
		if err := status.Write(path, s); err != nil {
			b.Fatal(err)
		}
	}
}
