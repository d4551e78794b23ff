//go:build integration && slow

package network

import (
	"testing"
	"time"
)

func TestStressAMetadataServiceThatIsGoneForSeventySeconds(t *testing.T) {
	t.Parallel()
	testMetadataOutage(t, 70*time.Second)
}
