package upload_test

import (
	"context"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/internal/azure/upload"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/store"
)

var denied = failure.New(failure.AccessDenied, "Give it the role.", "it was refused")

// bed is a machine's state and a container, in a synctest bubble.
type bed struct {
	*testing.T
	dir   string
	store *store.Store

	mu     sync.Mutex
	blobs  map[string]string
	delay  time.Duration
	answer error
}

func test(t *testing.T, body func(*bed)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bed{T: t, dir: t.TempDir(), blobs: map[string]string{}}
		var err error
		b.store, err = store.Create(store.Home{StateDir: b.dir, RunDir: b.dir}.Place(listname.Default), "vm")
		b.must(err)
		body(b)
	})
}

func (b *bed) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bed) serve(delay time.Duration, answer error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.delay, b.answer = delay, answer
}

func (b *bed) put(ctx context.Context, name string, log *output.Snapshot) error {
	b.mu.Lock()
	delay, answer := b.delay, b.answer
	b.mu.Unlock()
	if retry.Sleep(ctx, delay) != nil {
		return ctx.Err()
	} else if answer != nil {
		return answer
	}
	content, err := io.ReadAll(log.Reader())
	b.mu.Lock()
	defer b.mu.Unlock()
	b.blobs[name] = string(content)
	return err
}

func (b *bed) pass(folder string) *upload.Outbox {
	o, err := upload.Open(upload.Config{Store: b.store, StateDir: b.dir, Folder: folder, Put: b.put})
	b.must(err)
	return o
}

func (b *bed) write(log output.Log, text string) {
	b.must(log.Clear())
	w, err := log.Append(redact.New(), output.ForUpload)
	b.must(err)
	_, err = io.WriteString(w, text)
	b.must(err)
	b.must(w.Close())
}

// start has a step print text, and returns what ends it.
func (b *bed) start(o *upload.Outbox, step, text string) func() {
	done, err := o.Expect(step)
	b.must(err)
	b.write(output.Stdout(b.dir, step), text)
	return done
}

// finish checks how long Finish takes at most, and the warning, if there is to be one.
func (b *bed) finish(o *upload.Outbox, limit time.Duration, warning string) {
	b.Helper()
	start := time.Now()
	ctx, cancel := context.WithTimeout(b.Context(), 30*time.Second)
	defer cancel()
	o.Finish(ctx)
	if got := strings.Join(o.Warnings(), "\n"); time.Since(start) > limit || !strings.HasPrefix(got, warning) || warning == "" && got != "" {
		b.Errorf("it took %v and warns %q; want %q", time.Since(start), got, warning)
	}
}

// want checks what has arrived since it was last called.
func (b *bed) want(blobs map[string]string) {
	b.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if diff := cmp.Diff(blobs, b.blobs); diff != "" {
		b.Error(diff)
	}
	b.blobs = map[string]string{}
}

func TestLogsAreSentWhileStepsGoOnAndOnlyOnce(t *testing.T) {
	test(t, func(b *bed) {
		b.serve(5*time.Second, nil)
		o, start := b.pass("0"), time.Now()
		b.start(o, "a", "one")()
		b.start(o, "b", "first try")()
		done := b.start(o, "b", "second try")
		b.write(output.Stderr(b.dir, "b"), "errors")
		if done(); time.Since(start) > 0 {
			t.Error("a step was held up")
		}
		b.finish(o, 15*time.Second, "")
		b.want(map[string]string{"0/a.log": "one", "0/b.log": "second try", "0/b.err": "errors"})
		b.finish(b.pass("1"), 0, "")
		b.want(map[string]string{})
	})
}

func TestALogThatWasCutOffIsMadeUpForUnderItsOwnNumber(t *testing.T) {
	test(t, func(b *bed) {
		o := b.pass("0")
		b.start(o, "a", "before the crash")
		b.finish(o, 0, "")

		b.serve(time.Second, nil)
		o = b.pass("1")
		b.start(o, "a", "after it")() // while the earlier log is still on its way
		b.finish(o, 2*time.Second, "")
		b.want(map[string]string{"0/a.log": "before the crash", "1/a.log": "after it"})
	})
}

func TestAStepThatIsWritingAgainStaysOwed(t *testing.T) {
	test(t, func(b *bed) {
		b.serve(time.Second, nil)
		o := b.pass("0")
		b.start(o, "a", "first try")()
		b.start(o, "a", "second try")
		o.SendSoFar("a")
		b.finish(o, 2*time.Second, "")
		b.want(map[string]string{"0/a.log": "second try"})
		b.finish(b.pass("0"), time.Second, "")
		b.want(map[string]string{"0/a.log": "second try"})
	})
}

func TestAnObstacleIsShownUntilItPasses(t *testing.T) {
	test(t, func(b *bed) {
		b.serve(0, &retry.Obstacle{Failure: denied})
		o := b.pass("0")
		b.start(o, "a", "one")()
		time.Sleep(20 * time.Minute)
		if diff := cmp.Diff([]string{"logs are not uploaded yet (AccessDenied): it was refused. Give it the role"}, o.Warnings()); diff != "" {
			t.Error(diff)
		}
		b.serve(0, nil)
		b.finish(o, time.Second, "")
		b.want(map[string]string{"0/a.log": "one"})
	})
}

func TestWhatFailsIsAWarningSoonAndStaysOwed(t *testing.T) {
	for _, c := range []struct {
		delay, limit time.Duration
		answer       error
		warning      string
	}{
		{0, 0, denied, "(AccessDenied): it was refused"},
		{0, time.Second, &retry.Obstacle{Failure: denied, Wait: 10 * time.Minute}, "(AccessDenied): it was refused"},
		{time.Hour, 30 * time.Second, nil, "(UploadFailed): the upload was still under way"},
	} {
		test(t, func(b *bed) {
			b.serve(c.delay, c.answer)
			o := b.pass("0")
			b.start(o, "a", "one")()
			b.start(o, "b", "two")()
			b.finish(o, c.limit, "the logs of 2 steps were not uploaded "+c.warning)

			b.serve(0, nil)
			b.finish(b.pass("1"), 0, "")
			b.want(map[string]string{"0/a.log": "one", "0/b.log": "two"})
		})
	}
}

func TestSettingsWithoutOutputURIEndTheDebts(t *testing.T) {
	test(t, func(b *bed) {
		o := b.pass("0")
		b.start(o, "a", "one")
		b.finish(o, 0, "")
		o, err := upload.Open(upload.Config{Store: b.store, StateDir: b.dir, Folder: "1"})
		b.must(err)
		b.start(o, "a", "not meant to leave the machine")()
		b.finish(o, 0, "")
		b.finish(b.pass("2"), 0, "")
		b.want(map[string]string{})
	})
}
