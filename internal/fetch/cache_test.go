package fetch

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

func TestAPinnedFileCostsOneDownloadEver(t *testing.T) {
	b := newBed(t)
	file := pinned(b.blobs.file("c/a"), "hello")
	f := New(Config{Machine: native.Machine(nil), Settings: b.settings, CacheDir: b.cacheDir, Metadata: identity.NewService(b.getenv)})
	if got, err := f.Digest(t.Context(), file, true, nil); got != file.SHA256 || err != nil {
		t.Fatalf("got %q, %v", got, err)
	}
	if _, err := os.Stat(b.cacheDir); err == nil || len(b.metadata.seen()) > 0 {
		t.Error("the pin was not enough")
	}
	b.wantContent(file, "hello")
	b.wantContent(file, "hello")
	want(t, b.blobs.sent("If-None-Match"), "")
}

func TestAnUnpinnedFileIsCheckedByETagOnlyWhenAsked(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		file := s.file("c/a")
		b.wantContent(file, "hello")
		b.wantContent(file, "hello")
		s.answer(content("changed"))
		if got, err := b.fetcher().Digest(b.Context(), file, false, nil); got != digestOf("hello") || err != nil {
			b.Errorf("got %q, %v", got, err)
		}
		b.wantContent(file, "changed")
		want(b, s.sent("If-None-Match"), "", etagOf("hello"), etagOf("hello"))
	})
}

func TestWithoutAnETagAFileIsDownloadedAgain(t *testing.T) {
	b := newBed(t)
	b.web.answer(tagged("one", ""), tagged("two", "")) // with the same Last-Modified
	b.wantContent(b.web.file("a"), "one")
	b.wantContent(b.web.file("a"), "two")
}

func TestARotatedSASFindsTheSameEntryAndNoSecretIsStored(t *testing.T) {
	b := newBed(t)
	b.wantContent(b.blobs.file("c/a"+someSAS+"&snapshot=1"), "hello")
	b.wantContent(b.blobs.file("c/a?snapshot=1&sig=other&skoid=x&st=2000-01-01"), "hello")
	b.wantContent(b.blobs.file("c/a"+someSAS+"&snapshot=2"), "hello")
	want(t, b.blobs.sent("If-None-Match"), "", etagOf("hello"), "")
	for _, name := range b.cacheNames() {
		stored := name + string(must(os.ReadFile(filepath.Join(b.cacheDir, name))))
		if strings.Contains(stored, "canary") || strings.Contains(stored, "127.0.0.1") {
			t.Errorf("stored %q", stored)
		}
	}
	if info := must(os.Stat(b.cacheDir)); !native.HasMode(info, 0o700) {
		t.Errorf("the cache's mode is %v", info.Mode())
	}
}

func TestSASLookalikesCountWithoutASignature(t *testing.T) {
	if indexName("https://host.test/a?sv=1") == indexName("https://host.test/a?sv=2") {
		t.Error("two files share an entry")
	}
}

func TestDamageToTheCacheCostsOnlyADownload(t *testing.T) {
	write := func(text string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
	}
	for name, c := range map[string]struct {
		index  bool
		damage func(string) error
	}{
		"edited content":  {false, write("hellO")},
		"missing content": {false, os.Remove},
		"empty index":     {true, write("")},
		"missing index":   {true, os.Remove},
		"bad digest":      {true, write(`{"sha256":"../x"}`)},
		"bad ETag":        {true, write(`{"sha256":"` + digestOf("hello") + `","etag":"a\nb"}`)},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			file, path := b.web.file("a"), b.cached(digestOf("hello"))
			b.wantContent(file, "hello")
			if c.index {
				path = filepath.Join(b.cacheDir, indexName(file.URI))
			}
			check(c.damage(path))
			b.wantContent(file, "hello")
			if sent := b.web.sent("If-None-Match"); len(sent) < 2 || sent[len(sent)-1] != "" {
				t.Errorf("the requests had the conditions %q", sent)
			}
		})
	}
}

func TestEnsureRefusesContentThatChangedSinceDigest(t *testing.T) {
	b := newBed(t)
	f, file := b.fetcher(), b.web.file("a")
	b.wantFailure(f.Ensure(t.Context(), file, digestOf("earlier"), nil), failure.HashMismatch, digestOf("earlier"), digestOf("hello"))
	if got := must(f.Digest(t.Context(), file, false, nil)); got != digestOf("hello") {
		t.Errorf("the next digest is %s", got)
	}
}

func TestReadOnlyStoresNothingAndTriesOnce(t *testing.T) {
	b := newBed(t)
	file := b.web.file("a")
	b.wantContent(file, "hello")
	before := b.cacheNames()

	b.readOnly = true
	f := b.fetcher()
	b.web.answer(content("changed"), refuse(503, ""))
	if got := must(f.Digest(t.Context(), file, true, nil)); got != digestOf("changed") {
		t.Errorf("got %s", got)
	}
	_, err := f.Digest(t.Context(), file, true, nil)
	b.wantFailure(err, failure.DownloadFailed, "503")
	if f.Ensure(t.Context(), file, digestOf("changed"), nil) == nil {
		t.Error("Ensure succeeded")
	}
	check(f.Prune(nil))
	want(t, b.cacheNames(), before...)
	want(t, b.pauses)
}

func TestPruneKeepsOnlyWhatIsReferredTo(t *testing.T) {
	b := newBed(t)
	check(b.fetcher().Prune(nil)) // before there is a cache
	kept, pin := b.web.file("kept"), pinned(b.web.file("pin"), "pin")
	b.web.answer(content("old"), content("new"), content("pin"), content("dropped"))
	b.wantContent(kept, "old")
	b.wantContent(kept, "new")
	b.wantContent(pin, "pin")
	b.wantContent(b.web.file("dropped"), "dropped")
	check(os.WriteFile(filepath.Join(b.cacheDir, "partial-1"), nil, 0o600))

	check(b.fetcher().Prune([]settings.File{kept, pin, b.web.file("never")}))
	want(t, b.cacheNames(), contentName(digestOf("new")), contentName(digestOf("pin")), indexName(kept.URI))
}

func TestADownloadHasNoNameUntilItIsWholeAndOutlastsPrune(t *testing.T) {
	b := newBed(t)
	f, rest := b.fetcher(), make(chan struct{})
	b.web.answer(refuse(503, ""), func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "hel")
		w.(http.Flusher).Flush()
		<-rest
		fmt.Fprint(w, "lo")
	})
	midway := sync.OnceFunc(func() {
		defer close(rest)
		check(f.Prune(nil))
		if names := b.cacheNames(); len(names) != 1 || !strings.HasPrefix(names[0], "partial-") {
			t.Errorf("the cache holds %v", names)
		}
	})
	check(f.Ensure(t.Context(), pinned(b.web.file("a"), "hello"), digestOf("hello"), func(p Progress) {
		if p.Done > 0 { // reported at once, since it ends an obstacle
			midway()
		}
	}))
	want(t, b.cacheNames(), contentName(digestOf("hello")))
}

func TestOneFetcherServesManyGoroutines(t *testing.T) {
	b := newBed(t)
	b.blobs.answer(func(w http.ResponseWriter, r *http.Request) { content(r.URL.Path)(w, r) })
	f := b.fetcher()
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			name := "c/" + strconv.Itoa(i%3)
			digest, err := f.Digest(t.Context(), b.blobs.file(name), true, nil)
			if err == nil {
				err = f.Ensure(t.Context(), b.blobs.file(name), digest, nil)
			}
			if err != nil || digest != digestOf("/"+name) {
				t.Errorf("%s: got %s, %v", name, digest, err)
			}
		})
	}
	group.Wait()
	if names := b.cacheNames(); len(names) != 6 {
		t.Errorf("the cache holds %v", names)
	}
}

func TestReadChecksThePinAndTheSizeAndStoresNothing(t *testing.T) {
	b := newBed(t)
	f, file := b.fetcher(), b.web.file("steps.json")
	b.web.answer(cut(2, tagged("other", "")), content("hello"))
	if got, err := f.Read(t.Context(), pinned(file, "hello"), nil); string(got) != "hello" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := f.Read(t.Context(), pinned(file, "other"), nil)
	b.wantFailure(err, failure.HashMismatch)

	tooLarge := strings.Repeat("x", maxReadSize+1)
	unannounced := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, tooLarge) }
	for _, handler := range []http.HandlerFunc{content(tooLarge), unannounced} {
		b.web.answer(handler)
		_, err = f.Read(t.Context(), file, nil)
		b.wantFailure(err, failure.SettingsInvalid, "larger than 4.0 MiB")
	}
	want(t, b.cacheNames())
}
