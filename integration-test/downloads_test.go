//go:build integration

package integration

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

const mebibyte = 1 << 20

// put writes a blob and returns its SHA-256.
func (b blobStore) put(name string, content []byte) string {
	bed.Must(b.t, os.WriteFile(filepath.Join(b.dir, "scripts", name), content, 0o644))
	return fmt.Sprintf("%x", sha256.Sum256(content))
}

func noise(size int) []byte {
	content := make([]byte, size)
	rand.Read(content)
	return content
}

// answered compares the answers after the first so many, each as "NAME STATUS", in any order.
func (b blobStore) answered(skip int, want ...string) error {
	var got []string
	for _, request := range b.Requests()[skip:] {
		got = append(got, fmt.Sprint(path.Base(request.Path), " ", request.Status))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		return fmt.Errorf("storage answered %q, want %q", got, want)
	}
	return nil
}

func TestFilesAreFetchedWhileAnEarlierStepRuns(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	store.put("a.sh", []byte("mark a"))
	store.put("once.sh", []byte("mark once"))
	settings := store.steps(fmt.Sprintf(`
- {name: first, run: hold, when: everyUpdate}
- {name: a, files: [URL/a.sh], run: sh a.sh}
- {name: late, files: [URL/late.sh], run: sh late.sh}
- {name: once, files: [URL/once.sh], run: sh once.sh, when: once}
- {name: pinned, files: [{uri: URL/pinned.sh, sha256: %q}], run: sh pinned.sh}`,
		store.put("pinned.sh", []byte("mark pinned"))))

	v.send(settings)
	bed.Eventually(t, func() error { return store.answered(0, "a.sh 200", "late.sh 404", "once.sh 200", "pinned.sh 200") })
	v.wantMarks()
	store.put("late.sh", []byte("mark late")) // as the first step might
	v.release()
	wantSuccess(t, v.finish())
	v.wantMarks("a", "late", "once", "pinned")
	bed.Must(t, store.answered(4, "a.sh 304", "late.sh 200", "once.sh 304"))
	if tokens := len(v.machine.Metadata.Requests()); tokens != 1 {
		t.Errorf("%d tokens were asked for", tokens)
	}

	update := func(skip int, answers ...string) {
		bed.Must(t, os.Remove(v.path("released")))
		v.send(settings)
		bed.Eventually(t, func() error { return store.answered(skip, answers...) })
		v.release()
		wantSuccess(t, v.finish())
		bed.Must(t, store.answered(skip+len(answers), "a.sh 304", "late.sh 304")) // since the first step has run
	}
	update(7, "a.sh 304", "late.sh 304")

	// Steps that are done need no files, even if the cache is gone.
	bed.Must(t, os.RemoveAll(v.machine.Path("var/lib/afterboot/cache")))
	update(11, "a.sh 200", "late.sh 200")
	v.wantMarks("a", "late", "once", "pinned")
}

func TestCustomScriptReportsTheFirstOfItsFilesThatFails(t *testing.T) {
	t.Parallel()
	v, secondAsked := newVM(t), make(chan struct{}, 8)
	origin, authority := serveHTTPS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/second" {
			w.WriteHeader(http.StatusForbidden)
			secondAsked <- struct{}{}
			return
		}
		select { // which never ends if the files are fetched in turn
		case <-secondAsked:
			secondAsked <- struct{}{}
			w.WriteHeader(http.StatusNotFound)
		case <-r.Context().Done():
		}
	}))
	s := v.deploy(sections{public: storageSettings(origin, authority) +
		fmt.Sprintf("fileUris: [%[1]s/first, %[1]s/second]\ncommandToExecute: mark", origin)})
	if s.Code != int(failure.FileNotFound) || !strings.Contains(s.Message, "/first") {
		t.Errorf("got %s", showStatus(s))
	}
	v.wantMarks()
}

func TestALargeDownloadGoesOnAfterARestart(t *testing.T) {
	t.Parallel()
	const size, stuck = 6 * mebibyte, "bytes=2097152-3145727"
	for name, restart := range map[string]func(vm) error{
		"reboot":    func(v vm) error { return v.agent.Reboot(v.t.Context()) },
		"power cut": func(v vm) error { return v.agent.PowerCut(v.t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			store := newBlobStore(t, v.machine.Metadata)
			digest := store.put("large", noise(size))
			var hung atomic.Bool
			origin, authority := serveHTTPS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("x-ms-range") == stuck && !hung.Swap(true) {
					<-r.Context().Done()
					return
				}
				store.ServeHTTP(w, r)
			}))
			v.send(sections{public: storageSettings(origin, authority) +
				fmt.Sprintf("steps: [{name: a, files: [%s/scripts/large], run: mark $(sha256sum large)}]", origin)})
			bed.Eventually(t, func() error {
				records, _ := filepath.Glob(v.machine.Path("var/lib/afterboot/cache/resume-*"))
				var record []byte
				if len(records) == 1 {
					record, _ = os.ReadFile(records[0])
				}
				if !strings.Contains(string(record), `[{"from":0,"to":2097152},{"from":3145728,"to":6291456}]`) {
					return fmt.Errorf("the download has recorded %q", record)
				}
				return nil
			})
			before := len(store.Requests())

			bed.Must(t, restart(v))
			wantSuccess(t, v.finish())
			v.wantMarks(digest)
			if after := store.Requests()[before:]; len(after) != 1 || !isRange(after[0], stuck) {
				t.Errorf("after the restart it asked for %+v", after)
			}
		})
	}
}

func isRange(r sim.BlobRequest, span string) bool {
	return r.Status == http.StatusPartialContent && r.Header.Get("x-ms-range") == span && r.Header.Get("If-Match") != ""
}

func TestAFileIsLinkedAgainUnlessAStepHasEditedIt(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	digest := store.put("image", noise(2*mebibyte))
	var marks []string
	for _, round := range []struct {
		then    string
		answers []string
	}{
		{"true", []string{"image 200"}},
		{"chmod 777 image", []string{"image 304"}},
		{"touch -r image time; echo edited 1<>image; touch -r time image", []string{"image 304"}},
		{"mv image ..", []string{"image 200", "image 304"}},
		{"echo edited 1<>image; mark $(sha256sum ../image)", []string{"image 304"}},
	} {
		before := len(store.Requests())
		wantSuccess(t, v.deploy(sections{public: store.settings + fmt.Sprintf("steps: [{name: a, files: [%simage], run: %q}]",
			store.url, "mark $(sha256sum image); mark $(stat -c %a,%h image); "+round.then)}))
		bed.Must(t, store.answered(before, round.answers...))
		marks = append(marks, digest, "755,2")
	}
	v.wantMarks(append(marks, digest)...)
}
