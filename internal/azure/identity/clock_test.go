package identity

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/afterboot/afterboot/settings"
)

func TestATokenLastsItsLifetimeWhateverThisMachinesClockSays(t *testing.T) {
	for _, years := range []int{-5, 0, 5} {
		const lifetime = 24 * time.Hour
		var azure, issued atomic.Int64
		base, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", time.Unix(azure.Load(), 0).UTC().Format(http.TimeFormat))
			fmt.Fprintf(w, `{"access_token":"%d","expires_in":"%.0f","expires_on":"%d","token_type":"Bearer"}`,
				issued.Add(1), lifetime.Seconds(), azure.Load()+int64(lifetime.Seconds()))
		})
		synctest.Test(t, func(t *testing.T) {
			client := clientOf(settings.Identity{ClientID: uuid.NewString()}, base)
			for _, step := range []struct {
				pause time.Duration
				token int
			}{{0, 1}, {time.Minute, 1}, {lifetime, 2}} {
				time.Sleep(step.pause)
				azure.Store(time.Now().AddDate(years, 0, 0).Unix())
				if token, err := client.Token(t.Context(), StorageAudience); err != nil || token != strconv.Itoa(step.token) {
					t.Errorf("with Azure %+d years off, after %s: got token %q and %v, want token %d", years, step.pause, token, err, step.token)
				}
			}
		})
	}
}
