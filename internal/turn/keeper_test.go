package turn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/store"
)

// withTwo gives a test two machines that share a store with one turn, and a clock of its own.
func withTwo(t *testing.T, test func(t *testing.T, s *fakeStore, a, b *machine)) {
	synctest.Test(t, func(t *testing.T) {
		s := &fakeStore{}
		test(t, s, newMachine(t, "a", 1, s), newMachine(t, "b", 1, s))
	})
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func TestATurnIsRenewedOnceAMinuteAndOutlastsAReboot(t *testing.T) {
	withTwo(t, func(t *testing.T, s *fakeStore, a, b *machine) {
		a.begin(bad)
		a.begin(bad)
		time.Sleep(time.Hour)
		if _, writes := s.calls(); writes < 55 || writes > 65 {
			t.Errorf("an hour took %d writes", writes)
		}
		a.Close()
		time.Sleep(13 * time.Minute)
		a.restart(nil)
		time.Sleep(time.Hour)
		b.wantRefusal(fix, failure.TurnPending, "has been applying another change")
		a.succeed()
		time.Sleep(time.Hour)
		s.want(t, "")
		if a.Has() || b.Has() {
			t.Error("something is left to settle")
		}
	})
}

func TestAFailureCountsOnlyIfTheTurnWasUsed(t *testing.T) {
	withTwo(t, func(t *testing.T, s *fakeStore, a, b *machine) {
		must(t, a.Take(t.Context(), bad, ownTurn))
		a.fail()
		s.want(t, "")

		a.begin(bad)
		a.restart(nil)
		a.fail()
		_, before := s.calls()
		a.fail()
		time.Sleep(100 * time.Hour)
		if _, writes := s.calls(); writes != before {
			t.Errorf("a settled failure took %d more writes", writes-before)
		}
		b.wantRefusal(bad, failure.TurnPending, "this change has stopped")

		must(t, a.Take(t.Context(), fix, ownTurn))
		a.fail()
		s.want(t, "a past bad")
	})
}

func TestAChangeStaysStoppedUntilItsMachineSucceedsAtThatVeryChange(t *testing.T) {
	for name, moveOn := range map[string]func(a *machine){
		"a fix":                     func(a *machine) { a.begin(fix); a.succeed() },
		"a rollback that runs none": func(a *machine) { a.succeedAt(fix) },
		"a removal":                 func(a *machine) { must(a.t, Remove(a.t.Context(), a.Config)) },
	} {
		t.Run(name, func(t *testing.T) {
			withTwo(t, func(t *testing.T, s *fakeStore, a, b *machine) {
				a.begin(bad)
				a.fail()
				moveOn(a)
				s.want(t, "a past bad")
				b.wantRefusal(bad, failure.TurnPending, "this change has stopped")
				b.begin(fix)
				b.succeed()

				must(t, a.Take(t.Context(), bad, ownTurn))
				a.succeed()
				s.want(t, "")
			})
		})
	}
}

func TestAPastFailureGoesWithAReleaseOrAfterAMonth(t *testing.T) {
	withTwo(t, func(t *testing.T, s *fakeStore, a, b *machine) {
		for _, m := range []*machine{a, b} {
			m.restart(func(c *Config) { c.Limit = 2 })
			m.begin(bad)
			m.fail()
			m.begin(fix)
		}
		_, err := Release(t.Context(), []Pool{{Store: s}}, listname.Default, "b")
		must(t, err)
		b.Close()
		a.succeed()
		s.want(t, "a past bad")
		a.Close()
		time.Sleep(pastKeptFor)
		a.restart(nil)
		a.begin(fix)
		s.want(t, "a live fix")
	})
}

func TestNoRenewalPassesTheLimit(t *testing.T) {
	t.Run("after silence", func(t *testing.T) {
		withTwo(t, func(t *testing.T, s *fakeStore, a, b *machine) {
			a.begin(bad)
			a.Close()
			time.Sleep(silentAfter)
			b.wantRefusal(bad, failure.TurnPending, "has been silent")
			b.begin(fix)
			a.restart(nil)
			time.Sleep(5 * time.Minute)
			s.want(t, "a silent bad, b live fix")
			a.wantRefusal(bad, failure.TurnPending, "another change")
		})
	})
	t.Run("after a release", func(t *testing.T) {
		withTwo(t, func(t *testing.T, s *fakeStore, a, b *machine) {
			a.begin(bad)
			_, err := Release(t.Context(), []Pool{{Store: s}}, listname.Default, "a")
			must(t, err)
			b.begin(bad)
			time.Sleep(5 * time.Minute)
			s.want(t, "b live bad")
			s.set(func() { s.readErr = errDown })
			a.wantRefusal(bad, failure.TurnsUnavailable, "is down")
			s.set(func() { s.readErr = nil })
			a.fail()
			s.want(t, "b live bad, a failed bad")
		})
	})
}

func TestHoldersThatGetALowerLimitDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &fakeStore{}
		a, b := newMachine(t, "a", 2, s), newMachine(t, "b", 2, s)
		for _, m := range []*machine{a, b} {
			m.begin(bad)
			m.restart(func(c *Config) { c.Limit = 1 })
		}
		a.wantRefusal(fix, failure.TurnPending, "another change")
		b.begin(fix)
		s.want(t, "a failed bad, b live fix")
	})
}

func TestOnlyARecentHolderGoesOnAndOnlyWhileTheStoreIsMerelyDown(t *testing.T) {
	withTwo(t, func(_ *testing.T, s *fakeStore, a, b *machine) {
		a.begin(bad)
		s.set(func() { s.readErr = errRefused })
		a.wantRefusal(bad, failure.TurnsUnavailable, "refuses this machine: it was refused")
		s.set(func() { s.readErr = errDown })
		time.Sleep(silentAfter - time.Second)
		a.restart(nil)
		a.begin(bad)
		a.wantRefusal(fix, failure.TurnsUnavailable, "is down")
		b.wantRefusal(bad, failure.TurnsUnavailable, "is down or out of reach: read tcp 10.0.0.5:443: reset")
		time.Sleep(time.Second)
		a.wantRefusal(bad, failure.TurnsUnavailable, "is down")
	})
}

func TestAWriteWithoutAnAnswerOrphansNothing(t *testing.T) {
	t.Run("that landed", func(t *testing.T) {
		withTwo(t, func(t *testing.T, s *fakeStore, a, _ *machine) {
			s.set(func() { s.losesAnswers = true })
			a.wantRefusal(bad, failure.TurnsUnavailable, "is down")
			s.want(t, "a live bad")
			s.set(func() { s.losesAnswers = false })
			a.restart(nil)
			a.fail()
			s.want(t, "")
		})
	})
	t.Run("that is still on its way", func(t *testing.T) {
		withTwo(t, func(t *testing.T, s *fakeStore, a, b *machine) {
			b.begin(fix)
			b.succeed()
			s.set(func() { s.delays = true })
			a.wantRefusal(bad, failure.TurnsUnavailable, "is down")
			s.set(func() { s.delays = false })
			a.succeed()
			if err := s.late(); !errors.Is(err, ErrConflict) {
				t.Errorf("the late write got %v", err)
			}
		})
	})
	t.Run("that gave the turn back", func(t *testing.T) {
		withTwo(t, func(t *testing.T, s *fakeStore, a, _ *machine) {
			a.begin(bad)
			s.set(func() { s.losesAnswers = true })
			if err := a.Succeed(within(t, time.Minute), bad, ignore); !errors.Is(err, context.DeadlineExceeded) || !a.Has() {
				t.Fatalf("got %v, and Has is %t", err, a.Has())
			}
			s.set(func() { s.losesAnswers = false })
			a.restart(nil)
			time.Sleep(5 * time.Minute)
			s.want(t, "")
		})
	})
}

func TestAMachineThatMayNotWriteHasNothingToSettle(t *testing.T) {
	withTwo(t, func(t *testing.T, s *fakeStore, a, _ *machine) {
		s.set(func() { s.writeErr = errRefused })
		a.wantRefusal(bad, failure.TurnsUnavailable, "refuses")
		if a.Has() {
			t.Error("it would wait for ever to give back a turn that it never had")
		}
		time.AfterFunc(time.Hour, func() { s.set(func() { s.writeErr = nil }) })
		must(t, a.Await(t.Context(), bad, ownTurn, ignore))
		s.want(t, "a live bad")
	})
}

func TestSomethingElseIsNeverOverwritten(t *testing.T) {
	withTwo(t, func(t *testing.T, s *fakeStore, a, b *machine) {
		a.begin(bad)
		s.set(func() { s.content = []byte("#!/bin/sh") })
		for _, m := range []*machine{a, b} {
			m.wantRefusal(bad, failure.TurnsUnavailable, "holds something else")
		}
		_, released := Release(t.Context(), []Pool{{Store: s}}, listname.Default, "a")
		failed, succeeded := a.Stop(within(t, time.Hour), ignore), a.Succeed(within(t, time.Hour), bad, ignore)
		if _, writes := s.calls(); writes != 1 || released == nil || failed == nil || succeeded == nil {
			t.Errorf("%d writes, with %v, %v and %v", writes, released, failed, succeeded)
		}
	})
}

func TestAFullStoreTakesNoMoreButLetsItsHoldersGoOn(t *testing.T) {
	withTwo(t, func(t *testing.T, s *fakeStore, a, b *machine) {
		a.begin(fix)
		doc, err := decode(s.content)
		must(t, err)
		for i := range 6000 {
			doc.Holders = append(doc.Holders, holder(fmt.Sprint(i), Failed, bad))
		}
		s.set(func() { s.content = doc.next(doc.Holders) })
		a.fail()
		b.wantRefusal(Change{Steps: "next"}, failure.TurnPending, "go first")
		time.Sleep(headStart)
		b.wantRefusal(Change{Steps: "next"}, failure.TurnsUnavailable, "is full: it has 6001 holders")
		a.begin(fix)
		a.succeed()
	})
}

func TestAWaiterOnlyReadsAndSaysTheSameEachTime(t *testing.T) {
	withTwo(t, func(t *testing.T, s *fakeStore, a, b *machine) {
		a.begin(bad)
		a.fail()
		_, before := s.calls()
		said := map[failure.Error]int{}
		err := b.Await(within(t, 10*time.Hour), bad, ownTurn, func(why *failure.Error) { said[*why]++ })
		reads, writes := s.calls()
		const halfMinutes = 1200
		if !errors.Is(err, context.DeadlineExceeded) || len(said) != 1 || writes != before || reads > halfMinutes*1.1 {
			t.Errorf("%v after %d reads and %d writes, having said %v", err, reads, writes-before, said)
		}
	})
}

func TestAShortWaitEndsSoonAfterTheTurnIsFree(t *testing.T) {
	withTwo(t, func(t *testing.T, _ *fakeStore, a, b *machine) {
		a.begin(bad)
		time.AfterFunc(3*time.Second, a.succeed)
		must(t, b.Await(within(t, 8*time.Second), bad, ownTurn, ignore))
	})
}

func TestAWaiterPausesForAsLongAsTheStoreAsks(t *testing.T) {
	withTwo(t, func(t *testing.T, s *fakeStore, a, _ *machine) {
		s.set(func() { s.readErr = &retry.Obstacle{Failure: errDown.Failure, Wait: 5 * time.Minute, Throttled: true} })
		err := a.Await(within(t, 9*time.Minute), bad, ownTurn, ignore)
		if reads, _ := s.calls(); reads != 2 {
			t.Errorf("%v after %d reads", err, reads)
		}
	})
}

func TestATurnIsGivenBackInAStoreThatIsNoLongerNamed(t *testing.T) {
	for name, c := range map[string]struct {
		trouble error
		left    string
	}{"healthy": {nil, ""}, "refusing": {errRefused, "a live bad"}, "gone": {errDown, "a live bad"}} {
		t.Run(name, func(t *testing.T) {
			withTwo(t, func(t *testing.T, former *fakeStore, a, _ *machine) {
				a.begin(bad)
				present := &fakeStore{}
				a.restart(func(config *Config) {
					stores := map[string]Store{"main": former, "present": present}
					config.Wanted = &Address{Blob: "present"}
					config.Connect = func(a Address) Store { return stores[a.Blob] }
				})
				former.set(func() { former.readErr = c.trouble })
				a.begin(fix)
				must(t, a.Succeed(within(t, 2*time.Minute), bad, ignore))
				present.want(t, "")
				former.want(t, c.left)
				if warned := strings.Contains(fmt.Sprint(a.Warnings()), "--release a"); a.Has() || warned != (c.left != "") {
					t.Errorf("Has is %t, with the warnings %q", a.Has(), a.Warnings())
				}
			})
		})
	}
}

func TestWithoutARolloutNothingIsAskedOrWritten(t *testing.T) {
	withTwo(t, func(t *testing.T, s *fakeStore, a, _ *machine) {
		a.restart(func(c *Config) { c.Wanted = nil })
		a.begin(bad)
		a.fail()
		a.succeed()
		saved, err := store.Load[*record](a.State, recordName)
		if reads, writes := s.calls(); reads+writes > 0 || saved != nil || err != nil {
			t.Errorf("%d reads and %d writes, and the record %+v (%v)", reads, writes, saved, err)
		}
	})
}

func TestARemovalTriesOnceAndSaysWhatIsLeft(t *testing.T) {
	withTwo(t, func(t *testing.T, s *fakeStore, a, _ *machine) {
		a.begin(bad)
		a.Close()
		s.set(func() { s.readErr = errDown })
		if err := Remove(t.Context(), a.Config); !strings.Contains(fmt.Sprint(err), "--release a") {
			t.Errorf("got %v", err)
		}
		s.set(func() { s.readErr = nil })
		must(t, Remove(t.Context(), a.Config))
		s.want(t, "")
	})
}
