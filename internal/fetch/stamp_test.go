package fetch

import (
	"net/http"
	"testing"
)

func TestAfterAskAgainAFileIsAskedAboutOnceMoreEvenByALaterFetcher(t *testing.T) {
	b := newBed(t)
	file := b.web.file("a")
	b.fetchAhead("update", file).AskAgain()
	b.web.answer(content("corrected"))
	b.reach(b.fetchAhead("update", file), file, "corrected")
	want(t, b.web.sent("If-None-Match"), "", etagOf("hello"))
}

func TestADownloadThatBeganBeforeAskAgainDoesNotCount(t *testing.T) {
	b := newBed(t)
	file, f := b.web.file("a"), b.fetcher()
	b.web.answer(func(w http.ResponseWriter, r *http.Request) {
		f.AskAgain()
		content("draft")(w, r)
	}, content("corrected"))
	b.prefetch(f, "update", file)
	b.awaitFlight(f, file, hasEnded)
	b.reach(f, file, "corrected")
	b.reach(f, file, "corrected")
	want(t, b.web.sent("If-None-Match"), "", etagOf("draft"))
}

func TestATryThatBeganAfterAskAgainCounts(t *testing.T) {
	b := newBed(t)
	file, f := b.web.file("a"), b.fetcher()
	b.web.answer(func(w http.ResponseWriter, _ *http.Request) {
		f.AskAgain()
		w.WriteHeader(http.StatusBadGateway)
	}, content("corrected"))
	b.prefetch(f, "update", file)
	b.awaitFlight(f, file, hasEnded)
	b.reach(f, file, "corrected")
	want(t, b.web.sent("If-None-Match"), "", "")
}
