//go:build integration

// Package upgrade tests state that an older build or another VM has left.
package upgrade

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
