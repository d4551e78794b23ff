package listing_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/azure/listing"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fleet"
	"github.com/afterboot/afterboot/internal/listname"
)

const withSAS = "https://acct.blob.core.windows.net/logs/pool?sv=1&sig=SECRET"

// service takes the network's place, so that no request leaves the test. It repeats its last answer.
type service struct {
	answers []answer
	asked   []*http.Request
}

// answer is a broken connection if it has no status.
type answer struct {
	status int
	body   string
}

func (s *service) RoundTrip(r *http.Request) (*http.Response, error) {
	next := s.answers[min(len(s.asked), len(s.answers)-1)]
	s.asked = append(s.asked, r)
	if next.status == 0 {
		return nil, errors.New("no route to " + r.URL.String())
	}
	return &http.Response{StatusCode: next.status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(next.body))}, nil
}

func (s *service) watch(ctx context.Context, t *testing.T, url string, w listing.Watch) (fleet.View, error) {
	container, err := listing.Open(url, &http.Client{Transport: s})
	if err != nil {
		t.Fatal(err)
	}
	w.Progress = func(fleet.View) {}
	w.Blocked = func(*failure.Error) {}
	return w.Run(ctx, container)
}

// page has a folder, as an account with a hierarchical namespace lists it, and one machine.
func page(vm string, outcome fleet.Outcome, next string) answer {
	entry := fleet.Entry{Format: fleet.Format, VM: fleet.VM{Name: vm, ID: vm}, List: listname.Default, Outcome: outcome}
	var metadata strings.Builder
	for key, value := range entry.Metadata() {
		fmt.Fprintf(&metadata, "<%s>%s</%[1]s>", strings.ToUpper(key), value)
	}
	return answer{http.StatusOK, fmt.Sprintf("\ufeff"+`<?xml version="1.0" encoding="utf-8"?><EnumerationResults><Blobs>
<Blob><Name>pool/status/%s</Name><Metadata><hdi_isfolder>true</hdi_isfolder></Metadata></Blob>
<Blob><Name>pool/%s</Name><Properties><Last-Modified>%s</Last-Modified></Properties><Metadata>%s</Metadata></Blob>
</Blobs><NextMarker>%s</NextMarker></EnumerationResults>`,
		entry.VM.Folder(), entry.BlobName(), time.Now().UTC().Format(http.TimeFormat), &metadata, next)}
}

func TestAURLThatCannotWorkIsRefusedWithoutItsSAS(t *testing.T) {
	for url, want := range map[string]string{
		"acct/logs?sig=SECRET":                                   "give the settings' outputUri",
		"http://acct.blob.core.windows.net/logs?sig=SECRET":      "give the settings' outputUri",
		"https://acct.blob.core.windows.net/%zz?sig=SECRET":      "give the settings' outputUri",
		"https://acct.blob.core.windows.net/?sig=SECRET":         "names no container",
		"https://127.0.0.1:10000/acct?sig=SECRET":                "names no container",
		"https://acct.blob.core.windows.net/logssv=1&sig=SECRET": "joined to its URL by a ?",
		"https://acct.blob.core.windows.net/logs?sv=1":           "put the URL in quotes",
		"https://acct.blob.core.windows.net.example/logs":        "gets no token",
		"https://acct.blob.core.windows.net:8443/logs":           "gets no token",
	} {
		_, err := listing.Open(url, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func TestAWaitOutlastsWhatMayPassAndTakesNoPartOfAListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := page("a", fleet.Succeeded, "2!x/y")
		cutShort := page("b", fleet.Succeeded, "")
		cutShort.body, _, _ = strings.Cut(cutShort.body, "</Blobs>")
		s := service{answers: []answer{
			{}, {status: 503}, {status: 500}, {status: 429}, first, cutShort, first, page("b", fleet.Running, ""), first, page("b", fleet.Succeeded, ""),
		}}
		view, err := s.watch(t.Context(), t, withSAS+"\r\n", listing.Watch{Wait: true})
		if err != nil || view.Headline() != "2 machines: 2 succeeded." || view.LeftOut.Unreadable != 0 || len(s.asked) != len(s.answers) {
			t.Fatalf("%v after %d requests:\n%s", err, len(s.asked), view.Table())
		}
		last := s.asked[len(s.asked)-1]
		if query := last.URL.Query(); last.URL.Path != "/logs" || query.Get("prefix") != "pool/status/" || query.Get("marker") != "2!x/y" || query.Get("sig") != "SECRET" {
			t.Errorf("it asked for %s", last.URL)
		}
	})
}

func TestAWaitThatRunsOutHasItsLatestViewOrElseTheObstacle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := func(answers ...answer) (fleet.View, error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			return (&service{answers: answers}).watch(ctx, t, withSAS, listing.Watch{Wait: true})
		}
		if view, err := wait(page("a", fleet.Running, ""), answer{status: 503}); err != nil || view.Counts[fleet.Running] != 1 {
			t.Errorf("%v: %s", err, view.Headline())
		}
		if _, err := wait(answer{status: 503}); !failure.Has(err, failure.DownloadFailed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAListingThatFailsSaysWhyWithoutTheSAS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for given, want := range map[answer]string{
			{}:                                  "HTTPS_PROXY",
			{status: 503}:                       "rate limits",
			{status: 403}:                       "list permission",
			{status: 404}:                       "container's name",
			{200, "<html>Sign in</html>"}:       "does not answer as blob storage",
			{200, ""}:                           "does not answer as blob storage",
			page("a", fleet.Succeeded, "again"): "does not answer as blob storage",
		} {
			s := service{answers: []answer{given}}
			_, err := s.watch(t.Context(), t, withSAS, listing.Watch{})
			why := failure.From(err)
			if said := why.Cause + why.Advice; !strings.Contains(said, want) || strings.Contains(said, "SECRET") || len(s.asked) > 3 {
				t.Errorf("%v: after %d requests, got %q", given, len(s.asked), said)
			}
		}
	})
}

// onlyCLI makes a shell script, or on Windows a batch file, the only program on PATH, under the Azure CLI's name.
func onlyCLI(t *testing.T, script, batch string) {
	dir := t.TempDir()
	content := native.Pick("#!/bin/sh\n"+script, strings.ReplaceAll("@echo off\n"+batch+"\n", "\n", "\r\n"))
	if err := os.WriteFile(filepath.Join(dir, native.Pick("az", "az.cmd")), []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
}

func TestTheAzureCLIsTokenGoesOnlyToItsOwnCloud(t *testing.T) {
	for _, c := range []struct {
		cloud, host string
		gets        bool
	}{
		{"core.windows.net", "acct.blob.core.windows.net", true},
		{"core.windows.net", "acct.z12.blob.storage.azure.net", true},
		{"core.windows.net", "acct.blob.core.chinacloudapi.cn", false},
		{"core.usgovcloudapi.net", "ACCT.blob.core.usgovcloudapi.net", true},
		{"core.usgovcloudapi.net", "acct.blob.core.windows.net", false},
		{"core.usgovcloudapi.net", "acct.z12.blob.storage.azure.net", false},
		{"", "acct.blob.core.windows.net", false},
	} {
		onlyCLI(t, `case "$*" in
"cloud show --output json") echo '{"name": "Cloud", "suffixes": {"storageEndpoint": "`+c.cloud+`"}}' ;;
"account get-access-token --resource https://storage.azure.com/ --output json") echo '{"accessToken": "TOKEN"}' ;;
esac`, `if "%*"=="cloud show --output json" echo {"name": "Cloud", "suffixes": {"storageEndpoint": "`+c.cloud+`"}}
if "%*"=="account get-access-token --resource https://storage.azure.com/ --output json" echo {"accessToken": "TOKEN"}`)
		s := service{answers: []answer{page("a", fleet.Succeeded, "")}}
		_, err := s.watch(t.Context(), t, "https://"+c.host+"/logs/pool", listing.Watch{})
		got := err == nil && s.asked[0].Header.Get("Authorization") == "Bearer TOKEN"
		refused := failure.Has(err, failure.AccessDenied) && len(s.asked) == 0
		if got != c.gets || refused == c.gets {
			t.Errorf("%+v: %v after %d requests", c, err, len(s.asked))
		}
	}
}

func TestWithoutALoginOnlyASASWorks(t *testing.T) {
	onlyCLI(t, "echo 'Please run az login' >&2; exit 1", "echo Please run az login 1>&2\nexit /b 1")
	s := service{answers: []answer{page("a", fleet.Succeeded, "")}}
	_, err := s.watch(t.Context(), t, "https://acct.blob.core.windows.net/logs/pool", listing.Watch{})
	if !failure.Has(err, failure.IdentityUnavailable) || !strings.Contains(err.Error(), "Please run az login") {
		t.Errorf("got %v", err)
	}
	if _, err := s.watch(t.Context(), t, withSAS, listing.Watch{}); err != nil || s.asked[0].Header.Get("Authorization") != "" {
		t.Errorf("%v, %v", err, s.asked)
	}
}
