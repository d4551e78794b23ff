package identity

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

func TestCallersThatStartTogetherGetOneTokenPerAudience(t *testing.T) {
	base, requests := serve(t, func(w http.ResponseWriter, r *http.Request) { grant(r.URL.Query().Get("resource"), 3600)(w, r) })
	client := clientOf(settings.Identity{ClientID: uuid.NewString()}, base)
	var callers sync.WaitGroup
	for range 32 {
		for _, audience := range []string{StorageAudience, "https://vault.azure.net"} {
			callers.Go(func() {
				if got, err := client.Token(t.Context(), audience); got != audience || err != nil {
					t.Errorf("got %q, %v", got, err)
				}
			})
		}
	}
	callers.Wait()
	if requests.Load() != 2 {
		t.Errorf("made %d requests", requests.Load())
	}
}

func TestRetryAfterHoldsForEveryCaller(t *testing.T) {
	base, requests := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	client, now := clientOf(settings.Identity{}, base), time.Now()
	client.Now = func() time.Time { return now }
	for _, want := range []struct {
		seconds  time.Duration
		requests int32
	}{{7, 1}, {4, 1}, {1, 1}, {7, 2}} {
		_, err := client.Token(t.Context(), StorageAudience)
		if got, ok := errors.AsType[*retry.Obstacle](err); !ok || got.Wait != want.seconds*time.Second || requests.Load() != want.requests {
			t.Fatalf("got %#v after %d requests, want %+v", err, requests.Load(), want)
		}
		now = now.Add(3 * time.Second)
	}
}

func TestOnlyAFailureMakesTheNextRequestWait(t *testing.T) {
	now := time.Now()
	failed := outcome{err: errors.New("refused"), ended: now.Add(-failureSpacing / 4)}
	if got := failed.spacing(now); got != failureSpacing*3/4 || (outcome{ended: now}).spacing(now) != 0 {
		t.Errorf("got %v", got)
	}
}

func TestACallerThatGivesUpFailsNoOther(t *testing.T) {
	asked := make(chan struct{})
	var once sync.Once
	base, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		once.Do(func() { close(asked); <-r.Context().Done() })
		grant("opaque", 60)(w, r)
	})
	client := clientOf(settings.Identity{}, base)
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	callers.Go(func() { _, _ = client.Token(ctx, StorageAudience) })
	<-asked
	callers.Go(cancel)
	if got, err := client.Token(t.Context(), StorageAudience); got != "opaque" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	callers.Wait()
}
