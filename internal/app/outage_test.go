package app_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/status"
)

// source serves one file while it is up. It must be started outside the bubble, whose clock would wait for it.
type source struct {
	url string
	// keys are the settings that make it trusted.
	keys string
	up   atomic.Bool
	// missing makes it answer 404 while it is up.
	missing atomic.Bool
}

func newSource(t *testing.T, content string) *source {
	s := &source{}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close") // an idle connection would hold the bubble's clock too
		if !s.up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if s.missing.Load() {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, content)
	}))
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	s.url = server.URL + "/file"
	s.keys = fmt.Sprintf(`"trustedSources":[%q],"caCertificates":[%q]`, server.URL+"/", authority)
	return s
}

// list returns settings whose steps come from the source.
func (s *source) list(deadline string) string {
	return fmt.Sprintf(`{%s,"deadline":%q,"stepsFrom":%q}`, s.keys, deadline, s.url)
}

func TestABootStepBehindAFailureWaitsFiveMinutesForItsFiles(t *testing.T) {
	files := newSource(t, "content")
	test(t, func(m *vm) {
		settings := func(first string) string {
			return with(files.keys, first, "mount when=everyBoot files="+files.url, "firewall when=everyBoot")
		}
		files.up.Store(true)
		m.update(settings("app"), "app", "mount", "firewall")
		m.update(settings("app run=exit_1"), "app")
		files.up.Store(false)
		m.must(os.RemoveAll(m.app().Place.Cache()))

		m.restart(0)
		time.Sleep(5*time.Minute - time.Second)
		m.expectRan("boot")
		time.Sleep(2 * time.Second)
		m.expectRan("firewall")
		m.expectStep("mount", status.Warning, "5m0s without progress")
	})
}

func TestTheWaitForAListCountsAgainstTheDeadlineAcrossBoots(t *testing.T) {
	list := newSource(t, "")
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		m.send(list.list("10m"))
		for range 3 {
			time.Sleep(3*time.Minute + time.Second)
			m.restart(time.Hour)
		}
		time.Sleep(50 * time.Second)
		m.expectState(status.Transitioning, 0)
		time.Sleep(20*time.Second + 3*poll.Slowest)
		m.expect(failure.DownloadFailed, "at the deadline of 10m0s", "503")
	})
}

func TestAPauseHoldsUpNoApplyThatHasQueuedBehindTheAgentsSettings(t *testing.T) {
	for name, c := range map[string]struct {
		list             string
		paused, thenRuns []string
	}{
		"its list is good":    {`[{"name":"applied","run":"true"}]`, []string{"applied"}, nil},
		"its list is invalid": {`[{"name":"applied"}]`, nil, []string{"b"}},
	} {
		t.Run(name, func(t *testing.T) {
			list := newSource(t, c.list)
			list.up.Store(true)
			test(t, func(m *vm) {
				m.send(steps("a run=sleep_1m"))
				m.expectRan("a")
				m.send(steps("b"))
				m.must(m.app().Pause(m.t.Context()))
				id := m.apply(list.list("10m"), "{}")
				m.settle()
				m.expectRan(c.paused...)
				q, err := m.store().Queue()
				m.must(err)
				if final, _ := q.Find(id).Ending(); !final {
					m.t.Error("the apply has not ended")
				}
				m.enable()
				m.settle()
				m.expectRan(c.thenRuns...)
			})
		})
	}
}

func TestAnApplyEndsNoPauseForTheAgentsSettingsBehindIt(t *testing.T) {
	list := newSource(t, `[{"name":"fromAgent","run":"true"}]`)
	list.up.Store(true)
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_1m"))
		m.expectRan("a")
		m.apply(steps("applied"), "{}")
		m.send(list.list("10m"))
		m.must(m.app().Pause(m.t.Context()))
		m.settle()
		m.expectRan("applied")
		m.expectObserved(report.Paused)
		m.enable()
		m.settle()
		m.expectRan("fromAgent")
		m.expect(0)
	})
}

func TestABootDoesNotMendAnUpdateThatNeverGotItsFile(t *testing.T) {
	files := newSource(t, "content")
	test(t, func(m *vm) {
		settings := func() string { return with(files.keys, "mount when=everyBoot files="+files.url) }
		files.up.Store(true)
		m.update(settings(), "mount")
		files.up.Store(false)
		m.update(settings())
		m.expect(failure.DownloadFailed)
		m.boot("mount")
		m.expect(failure.DownloadFailed, "afterboot rerun mount")
	})
}

func TestAFileMayComeWithWhatItsStepWaitsFor(t *testing.T) {
	files := newSource(t, "content")
	files.missing.Store(true)
	test(t, func(m *vm) {
		files.up.Store(true)
		m.send(with(files.keys, "a waitFor=/run/published files="+files.url))
		time.Sleep(time.Minute)
		m.expectState(status.Transitioning, 0, "waiting for /run/published")
		m.pauseAndEnable()
		files.missing.Store(false)
		m.put("/run/published", true)
		m.settle()
		m.expectRan("a")
		m.expect(0)
	})
}
