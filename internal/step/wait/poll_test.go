package wait

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
)

func newPollingBed(t *testing.T) *bed {
	b := newBed(t)
	b.Step.Wait.Poll = b.blob.URL + "/answer?code=query-token"
	b.Settings.TrustedSources = []string{"https://elsewhere.test/"}
	return b
}

func TestAMissingAnswerIsPolledForAboutEveryFiveSeconds(t *testing.T) {
	b := newPollingBed(t)
	pauses := map[time.Duration]bool{}
	b.pause = func(_ context.Context, d time.Duration) { pauses[d] = true }
	r := b.start(1)
	b.blob.await(t, 10)
	wantPhrases(t, r.awaitStatus("no obstacle"), "an answer at "+b.blob.URL+"/answer or")
	b.blob.set(says(http.StatusOK, `{"result": "failure", "message": "no query-token"}`))
	r.wantFailure(failure.Rejected, "by polling", "no [redacted]")
	for d := range pauses {
		if d < 4*time.Second || d > 6*time.Second || len(pauses) == 1 {
			t.Fatalf("it paused for %v", pauses)
		}
	}
	if len(b.metadata.seen()) > 0 {
		t.Error("it asked for metadata that it did not need")
	}
}

func TestPlaceholdersAreFilledInAndEscaped(t *testing.T) {
	b := newBed(t)
	b.Step.Wait.Poll = b.blob.URL + "/{vmName}/{vmId}?name={vmName}&wait={waitId}"
	b.start(1)
	got := b.blob.await(t, 1)[0].uri
	if want := "/pool%20a%26b%2F0/" + vmID + "?name=pool%20a%26b%2F0&wait=" + b.stored().ID; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhatIsNotThisWaitsAnswerIsAnObstacle(t *testing.T) {
	for obstacle, handler := range map[string]http.HandlerFunc{
		"not a JSON object":       says(http.StatusOK, "<html>"),
		"result is neither":       says(http.StatusOK, `{"result": "pending"}`),
		"larger than 64 KiB":      says(http.StatusOK, success+strings.Repeat(" ", maxReply)),
		"another wait's":          says(http.StatusOK, `{"result": "success", "waitId": "old"}`),
		"another VM's":            says(http.StatusOK, `{"result": "success", "vmId": "another"}`),
		"403 Forbidden":           says(http.StatusForbidden, success),
		"500 Internal":            says(http.StatusInternalServerError, success),
		"broke off":               says(http.StatusOK, success, "Content-Length", "999"),
		"no redirect is followed": says(http.StatusFound, "", "Location", "/elsewhere"),
	} {
		t.Run(obstacle, func(t *testing.T) {
			b := newPollingBed(t)
			b.blob.set(handler)
			r := b.start(1)
			wantPhrases(t, r.awaitStatus(obstacle), "(PollFailed)")
			if !b.stored().isOpen() {
				t.Fatal("it was taken")
			}
			b.blob.set(says(http.StatusOK, `{"result": "success", "vmId": "`+vmID+`", "waitId": "`+b.stored().ID+`"}`))
			must(t, r.result())
			if strings.Contains(r.text(), "query-token") {
				t.Errorf("it showed the query:\n%s", r.text())
			}
		})
	}
}

func TestAnAnswerThatAnEarlierWaitTookIsNotTakenAgain(t *testing.T) {
	b := newPollingBed(t)
	b.Step.Wait.Poll += "&vm={vmId}"
	first := says(http.StatusOK, success, "ETag", `"1"`)
	b.blob.set(first)
	must(t, b.start(1).result())

	b.Step.Wait.Poll += "&rotated"
	r := b.start(2)
	wantPhrases(t, r.awaitStatus("an earlier wait of this step took it"), "Write a new answer", b.stored().ID)
	b.blob.set(says(http.StatusOK, success, "ETag", `"2"`))
	must(t, r.result())

	b.blob.set(first)
	b.start(3).awaitStatus("an earlier wait of this step took it")
}

func TestTheSameAnswerAtAWaitsOwnURLIsTaken(t *testing.T) {
	b := newBed(t)
	b.Step.Wait.Poll = b.blob.URL + "?wait={waitId}"
	b.blob.set(says(http.StatusOK, success))
	must(t, b.start(1).result())
	must(t, b.start(2).result())
}
