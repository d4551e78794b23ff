//go:build integration

package network

import (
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

// answered compares the answers after the first so many, each as "NAME STATUS", in any order.
func answered(b bed.BlobStore, skip int, want ...string) error {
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
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Put("a.sh", []byte("mark a"))
	store.Put("once.sh", []byte("mark once"))
	settings := store.Steps(fmt.Sprintf(`
- {name: first, run: hold, when: everyUpdate}
- {name: a, files: [URL/a.sh], run: sh a.sh}
- {name: late, files: [URL/late.sh], run: sh late.sh}
- {name: once, files: [URL/once.sh], run: sh once.sh, when: once}
- {name: pinned, files: [{uri: URL/pinned.sh, sha256: %q}], run: sh pinned.sh}`,
		store.Put("pinned.sh", []byte("mark pinned"))))

	v.Send(settings)
	bed.Eventually(t, func() error { return answered(store, 0, "a.sh 200", "late.sh 404", "once.sh 200", "pinned.sh 200") })
	v.WantMarks()
	store.Put("late.sh", []byte("mark late")) // as the first step might
	v.Release()
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("a", "late", "once", "pinned")
	bed.Must(t, answered(store, 4, "a.sh 304", "late.sh 200", "once.sh 304"))
	if tokens := len(v.Machine.Metadata.Requests()); tokens != 1 {
		t.Errorf("%d tokens were asked for", tokens)
	}

	update := func(skip int, answers ...string) {
		bed.Must(t, os.Remove(v.ProbeFile("released")))
		v.Send(settings)
		bed.Eventually(t, func() error { return answered(store, skip, answers...) })
		v.Release()
		bed.WantSuccess(t, v.Finish())
		bed.Must(t, answered(store, skip+len(answers), "a.sh 304", "late.sh 304")) // since the first step has run
	}
	update(7, "a.sh 304", "late.sh 304")

	// Steps that are done need no files, even if the cache is gone.
	bed.Must(t, os.RemoveAll(v.Machine.Path("var/lib/afterboot/cache")))
	update(11, "a.sh 200", "late.sh 200")
	v.WantMarks("a", "late", "once", "pinned")
}

func TestCustomScriptReportsTheFirstOfItsFilesThatFails(t *testing.T) {
	t.Parallel()
	v, secondAsked := bed.NewVM(t), make(chan struct{}, 8)
	origin, authority := bed.ServeHTTPS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	s := v.Deploy(bed.Settings{Public: bed.StorageSettings(origin, authority) +
		fmt.Sprintf("fileUris: [%[1]s/first, %[1]s/second]\ncommandToExecute: mark", origin)})
	if s.Code != int(failure.FileNotFound) || !strings.Contains(s.Message, "/first") {
		t.Errorf("got %s", bed.ShowStatus(s))
	}
	v.WantMarks()
}

func TestALargeDownloadGoesOnAfterARestart(t *testing.T) {
	t.Parallel()
	const size, stuck = 6 * bed.Mebibyte, "bytes=2097152-3145727"
	for name, restart := range map[string]func(bed.VM) error{
		"reboot":    func(v bed.VM) error { return v.Agent.Reboot(v.T.Context()) },
		"power cut": func(v bed.VM) error { return v.Agent.PowerCut(v.T.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			store := bed.NewBlobStore(t, v.Machine.Metadata)
			digest := store.Put("large", bed.Noise(size))
			var hung atomic.Bool
			origin, authority := bed.ServeHTTPS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("x-ms-range") == stuck && !hung.Swap(true) {
					<-r.Context().Done()
					return
				}
				store.ServeHTTP(w, r)
			}))
			v.Send(bed.Settings{Public: bed.StorageSettings(origin, authority) +
				fmt.Sprintf("steps: [{name: a, files: [%s/scripts/large], run: mark $(sha256sum large)}]", origin)})
			bed.Eventually(t, func() error {
				records, _ := filepath.Glob(v.Machine.Path("var/lib/afterboot/cache/resume-*"))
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
			bed.WantSuccess(t, v.Finish())
			v.WantMarks(digest)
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
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	digest := store.Put("image", bed.Noise(2*bed.Mebibyte))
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
		bed.WantSuccess(t, v.Deploy(bed.Settings{Public: store.Settings + fmt.Sprintf("steps: [{name: a, files: [%simage], run: %q}]",
			store.URL, "mark $(sha256sum image); mark $(stat -c %a,%h image); "+round.then)}))
		bed.Must(t, answered(store, before, round.answers...))
		marks = append(marks, digest, "755,2")
	}
	v.WantMarks(append(marks, digest)...)
}
