//go:build integration

// Package early tests the start of a run before the guest agent is up.
package early

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
