package wait

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/settings"
)

// These inputs are hashed into stored state. If they change, every node that has passed a wait waits again.
func TestTheFingerprintIsWhomTheWaitAsks(t *testing.T) {
	const notify, poll = "https://cmdb.test/nodes", "https://acct.blob.core.windows.net/c/"
	for _, c := range []struct {
		wait settings.Wait
		want []string
	}{
		{settings.Wait{}, []string{"", ""}},
		{settings.Wait{Notify: notify}, []string{notify, ""}},
		{settings.Wait{Notify: "https://me:pw@cmdb.test/nodes?code=token", SigningSecret: "KEY", Listen: ":8443"}, []string{notify, ""}},
		{settings.Wait{Poll: poll + "{vmName}/{vmId}/{waitId}.json?sv=1&sig=abc"}, []string{"", poll + "vmName/vmId/waitId.json"}},
		{settings.Wait{Poll: "https://{vmName}.test/"}, []string{"", "https://vmName.test/"}},
	} {
		got, err := Action{Step: settings.Step{Wait: &c.wait}}.Resolve(t.Context(), true, nil)
		must(t, err)
		if diff := cmp.Diff(plan.Inputs{"wait": c.want}, got); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", c.wait, diff)
		}
	}
}

// locally runs a test of a wait for signals alone, on a pretend clock.
func locally(t *testing.T, test func(t *testing.T, a Action)) {
	synctest.Test(t, func(t *testing.T) {
		book, _ := newBook(t)
		s := &settings.Settings{}
		test(t, Action{Book: book, Secrets: vault.New(vault.Config{Settings: s, Metadata: identity.NewService(func(string) string { return "" })}), Step: settings.Step{Name: "gate", Wait: &settings.Wait{}}})
	})
}

func wantStillWaiting(r *run) {
	r.t.Helper()
	time.Sleep(time.Second)
	r.reboot()
}

func TestASignalEndsTheWaitWithinATenthOfASecond(t *testing.T) {
	locally(t, func(t *testing.T, a Action) {
		r := start(t, a, 1, 1)
		r.awaitStatus("waiting for `afterboot signal gate`")
		must(t, a.Book.Signal("gate", 1, 1, Answer{Failure, "wrong\n\x1b[2Jdisk."}))
		signalled := time.Now()
		r.wantFailure(failure.Rejected, "by `afterboot signal`, was failure: wrong [2Jdisk. Put", "afterboot rerun gate")
		if took := time.Since(signalled); took > 100*time.Millisecond {
			t.Errorf("it took %s", took)
		}
	})
}

func TestAnEarlySignalCountsOnceAndOnlyInItsRequest(t *testing.T) {
	locally(t, func(t *testing.T, a Action) {
		must(t, a.Book.Signal("gate", 2, 0, Answer{Result: Success}))
		wantStillWaiting(start(t, a, 1, 1))
		must(t, start(t, a, 2, 2).result())
		must(t, start(t, a, 2, 2).result()) // the runner died before it recorded the step
		wantStillWaiting(start(t, a, 2, 3))

		must(t, a.Book.Signal("gate", 3, 0, Answer{Result: Success}))
		wantStillWaiting(start(t, a, 4, 4))
	})
}

func TestASignalThatCrossesTheStartOfTheWaitIsNotLost(t *testing.T) {
	locally(t, func(t *testing.T, a Action) {
		must(t, a.Book.Signal("gate", 1, 1, Answer{Result: Success})) // the attempt is recorded, and Run not yet called
		must(t, start(t, a, 1, 1).result())

		r := start(t, a, 2, 2)
		r.awaitStatus("waiting")
		must(t, a.Book.Signal("gate", 2, 0, Answer{Result: Success})) // the sender looked just before the step began
		must(t, r.result())
	})
}

func TestTheFirstSignalStands(t *testing.T) {
	for _, serial := range []int{0, 1} {
		locally(t, func(t *testing.T, a Action) {
			must(t, a.Book.Signal("gate", 1, serial, Answer{Failure, "first"}))
			must(t, a.Book.Signal("gate", 1, serial, Answer{Failure, "second"}))
			if err := a.Book.Signal("gate", 1, serial, Answer{Result: Success}); !errors.Is(err, errAnswered) {
				t.Errorf("got %v", err)
			}
			start(t, a, 1, 1).wantFailure(failure.Rejected, "first")
		})
	}
}

func TestASignalForAnEarlierWaitIsRefused(t *testing.T) {
	locally(t, func(t *testing.T, a Action) {
		r := start(t, a, 1, 2)
		r.awaitStatus("waiting")
		if err := a.Book.Signal("gate", 1, 1, Answer{Result: Success}); !errors.Is(err, errOver) {
			t.Errorf("got %v", err)
		}
		wantStillWaiting(r)
	})
}

func TestTheTimeoutCountsFromTheFirstStartAndIsFinal(t *testing.T) {
	locally(t, func(t *testing.T, a Action) {
		a.Step.Timeout = settings.Duration(10 * time.Second)
		began := time.Now()
		wantStillWaiting(start(t, a, 1, 1))
		time.Sleep(5 * time.Second)
		start(t, a, 1, 1).wantFailure(failure.TimedOut, "10s")
		if took := time.Since(began); took != 10*time.Second {
			t.Errorf("it took %s", took)
		}
		if err := a.Book.Signal("gate", 1, 1, Answer{Result: Success}); !errors.Is(err, errOver) {
			t.Errorf("a late signal got %v", err)
		}
		wantStillWaiting(start(t, a, 1, 2))
	})
}

func TestOnlyAnObjectWithAResultIsAnAnswer(t *testing.T) {
	for body, want := range map[string]error{
		success: nil,
		"\ufeff" + `{"Result": "Failure", "message": null, "more": [1]}`:       nil,
		"\xff\xfe" + strings.Join(strings.Split(success, ""), "\x00") + "\x00": nil,
		"":                                    errNotJSON,
		`"success"`:                           errNotJSON,
		success + success:                     errNotJSON,
		`{"result": "success", "waitId": 7}`:  errNotJSON,
		`{"result": "ok"}`:                    errNoResult,
		"null":                                errNoResult,
		success + strings.Repeat(" ", 64<<10): errTooLarge,
	} {
		if _, err := parseReply([]byte(body)); !errors.Is(err, want) {
			t.Errorf("%.60q: got %v, want %v", body, err, want)
		}
	}
}

func TestAnyMessageBecomesOneShortPrintableLine(t *testing.T) {
	messages := rapid.Custom(func(t *rapid.T) string {
		piece := rapid.String().Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		return strings.Repeat(piece, rapid.IntRange(1, 200).Draw(t, "times"))
	})
	for seed := range 200 {
		got := printable(messages.Example(seed))
		if !utf8.ValidString(got) || utf8.RuneCountInString(got) > maxMessage+3 || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Fatalf("seed %d: got %q", seed, got)
		}
	}
}
