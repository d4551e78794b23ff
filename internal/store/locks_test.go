package store

import (
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/afterboot/afterboot/integration-test/bed/native"
)

func TestWhatWaitsForARemovalGoesOnAfterItHasDeletedTheLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := Home{RunDir: filepath.Join(t.TempDir(), "run")}
		nothing := func() error { return nil }
		waiters := make(chan error, 2)
		err := home.Place("last").Removing(t.Context(), func() error {
			go func() { waiters <- home.BetweenRemovals(t.Context(), nothing) }()
			go func() { waiters <- home.Place("other").Removing(t.Context(), nothing) }()
			synctest.Wait()
			if len(waiters) > 0 {
				t.Error("something came between")
			}
			return native.Machine(nil).RemoveTree(home.RunDir)
		})
		for _, err := range []error{err, <-waiters, <-waiters} {
			if err != nil {
				t.Error(err)
			}
		}
	})
}
