package wait

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
)

const mayBeOld = "may be older than this wait"

// written serves an answer that was written so long before or after a moment, on a server whose clock is years off.
func written(moment time.Time, offset time.Duration, years int) http.HandlerFunc {
	byServer := func(t time.Time) string { return t.AddDate(years, 0, 0).UTC().Format(http.TimeFormat) }
	return func(w http.ResponseWriter, r *http.Request) {
		says(http.StatusOK, success, "Date", byServer(time.Now()), "Last-Modified", byServer(moment.Add(offset)))(w, r)
	}
}

// beganAgo stores a wait that has not read its URL yet.
func (b *bed) beganAgo(ago time.Duration) time.Time {
	p, err := b.Book.update("gate", func(p *page) error {
		p.turnTo(1, 1)
		p.Wait.Started = p.Wait.Started.Add(-ago)
		return nil
	})
	must(b.t, err)
	return p.Wait.Started
}

func TestAnAnswerThatWasThereFirstIsIgnoredUntilItIsReplaced(t *testing.T) {
	for name, replacement := range map[string]func(waitID string) http.HandlerFunc{
		"a new ETag": func(string) http.HandlerFunc { return says(http.StatusOK, success, "ETag", `"2"`) },
		"a new message": func(string) http.HandlerFunc {
			return says(http.StatusOK, `{"result": "success", "message": "again"}`, "ETag", `"1"`)
		},
		"the waitId": func(id string) http.HandlerFunc {
			return says(http.StatusOK, `{"result": "success", "waitId": "`+id+`"}`, "ETag", `"1"`)
		},
		"the vmId": func(string) http.HandlerFunc {
			return says(http.StatusOK, `{"result": "success", "vmId": "`+vmID+`"}`, "ETag", `"1"`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.Step.Wait.Poll = b.blob.URL + "/{vmName}"
			b.blob.set(says(http.StatusOK, success, "ETag", `"1"`))
			for range 2 {
				r := b.start(1)
				wantPhrases(t, r.awaitStatus(mayBeOld), b.stored().ID)
				r.reboot()
			}
			b.blob.set(replacement(b.stored().ID))
			must(t, b.start(1).result())
		})
	}
}

func TestAnAnswerThatIsDatedBeforeTheWaitIsIgnoredWhateverWasSeenFirst(t *testing.T) {
	for name, first := range map[string]http.HandlerFunc{
		"a 404":          http.NotFound,
		"no answer":      says(http.StatusOK, "upstream is starting"),
		"another server": says(http.StatusOK, success, "ETag", `"other"`),
	} {
		t.Run(name, func(t *testing.T) {
			b := newPollingBed(t)
			b.blob.set(first)
			r := b.start(1)
			eventually(t, "the first look", func() bool { return b.stored().FirstLook.Held != "" })
			r.reboot()
			b.blob.set(written(time.Now(), -time.Hour, 0))
			r = b.start(1)
			r.awaitStatus(mayBeOld)
			b.blob.set(written(b.stored().Started, -time.Second, 0)) // as rounding can make a prompt answer look
			must(t, r.result())
		})
	}
}

func TestAnAnswerThatCameWhileTheVMWasOffIsTaken(t *testing.T) {
	b := newPollingBed(t)
	r := b.start(1)
	r.awaitStatus("an answer at " + b.blob.URL)
	r.reboot()
	b.blob.set(says(http.StatusOK, success))
	must(t, b.start(1).result())
}

func TestALateFirstLookGoesByTheAnswersAgeOnTheServersClock(t *testing.T) {
	for _, years := range []int{-4, 0, 4} {
		t.Run(fmt.Sprint(years), func(t *testing.T) {
			b := newPollingBed(t)
			began := b.beganAgo(time.Hour)
			b.blob.set(written(began, -time.Second, years))
			r := b.start(1)
			r.awaitStatus(mayBeOld)
			b.blob.set(written(began, time.Minute, years))
			must(t, r.result())
		})
	}
	t.Run("at once", func(t *testing.T) {
		b := newPollingBed(t)
		b.blob.set(written(b.beganAgo(time.Hour), time.Minute, 4))
		must(t, b.start(1).result())
	})
}

func TestAnOldAnswerThatLooksNewAtEachReadingIsIgnored(t *testing.T) {
	b := newPollingBed(t)
	b.beganAgo(time.Hour)
	var readings atomic.Int64
	b.blob.set(func(w http.ResponseWriter, r *http.Request) {
		n := readings.Add(1)
		now := time.Unix(2e9+5*n, 0).UTC().Format(http.TimeFormat)
		body := fmt.Sprintf(`{"result": "success", "request": %d}`, n)
		if n == 1 {
			body = "<html>Down for maintenance"
		}
		says(http.StatusOK, body, "Date", now, "Last-Modified", now, "ETag", fmt.Sprintf(`W/"%d"`, n))(w, r)
	})
	r := b.start(1)
	eventually(t, "five readings, or the end", func() bool { return readings.Load() >= 5 || !b.stored().isOpen() })
	r.reboot()
	wantPhrases(t, r.text(), "it is a web page", mayBeOld)
}

func TestTheReceiverIsNotifiedOnlyAfterTheFirstLook(t *testing.T) {
	b := newPollingBed(t)
	b.Step.Wait.Notify = b.receiver.URL
	b.blob.set(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(100 * time.Millisecond)
		if len(b.receiver.seen()) == 0 {
			http.NotFound(w, r)
		} else {
			fmt.Fprint(w, `{"result": "failure"}`)
		}
	})
	r := b.start(1)
	r.wantFailure(failure.Rejected, "by polling")
}
