package carriers

import (
	"testing"
	"time"
)

func TestACarrierKeepsTimeToReport(t *testing.T) {
	for limit, want := range map[time.Duration]time.Duration{extensionLimit: 88 * time.Minute, time.Minute: 48 * time.Second} {
		if got := withMargin(limit); got != want {
			t.Errorf("of %s it waits %s, want %s", limit, got, want)
		}
	}
}
