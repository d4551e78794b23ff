package identity

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/afterboot/afterboot/settings"
)

func refuse(reason string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error": "invalid_request", "error_description": %q}`, reason)
	}
}

func TestAMissingIdentityIsAwaitedForTwoMinutes(t *testing.T) {
	var assigned atomic.Bool
	base, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if assigned.Load() {
			grant("opaque", 60)(w, r)
		} else {
			refuse("Identity not found")(w, r)
		}
	})
	client, now := clientOf(settings.Identity{}, base), time.Now()
	client.Now = func() time.Time { return now }
	askAfter := func(pause time.Duration) error {
		now = now.Add(pause)
		_, err := client.Token(t.Context(), StorageAudience)
		return err
	}
	if f := unavailable(t, askAfter(time.Hour), true); !strings.HasPrefix(f.Advice, "Give the VM a system-assigned identity") {
		t.Errorf("got %q", f.Advice)
	}
	_ = unavailable(t, askAfter(119*time.Second), true)
	_ = unavailable(t, askAfter(time.Second), false)
	_ = unavailable(t, askAfter(time.Hour), true)
	assigned.Store(true)
	if err := askAfter(time.Second); err != nil {
		t.Fatal(err)
	}
	assigned.Store(false)
	_ = unavailable(t, askAfter(time.Minute), true)
}

func TestAnotherServiceIsAskedOnlyWhereAzuresDoesNotAnswer(t *testing.T) {
	other, _ := serve(t, grant("the other's", 3600))
	t.Setenv("IDENTITY_ENDPOINT", other)
	t.Setenv("IDENTITY_HEADER", "header")
	for name, c := range map[string]struct {
		azure http.HandlerFunc
		token string
	}{
		"a token":         {grant("Azure's", 3600), "Azure's"},
		"no identity":     {refuse("Identity not found"), ""},
		"an outage":       {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }, ""},
		"another cloud's": {http.NotFound, "the other's"},
	} {
		base, _ := serve(t, c.azure)
		if got, err := clientOf(settings.Identity{ClientID: uuid.NewString()}, base).Token(t.Context(), StorageAudience); got != c.token {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestTheOtherServicesRefusalIsReported(t *testing.T) {
	other, _ := serve(t, refuse("The agent is disconnected"))
	t.Setenv("IDENTITY_ENDPOINT", other)
	t.Setenv("IDENTITY_HEADER", "header")
	base, _ := serve(t, http.NotFound)
	_, err := clientOf(settings.Identity{ClientID: uuid.NewString()}, base).Token(t.Context(), StorageAudience)
	if f := unavailable(t, err, true); !strings.Contains(f.Cause, "The agent is disconnected") {
		t.Errorf("got %q", f.Cause)
	}
}
