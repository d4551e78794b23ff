//go:build integration

// Package fleet tests what machines write to real Azurite, and what `afterboot fleet` makes of it.
package fleet

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
