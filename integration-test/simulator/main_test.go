//go:build integration

// Package simulator tests afterboot-sim as a user runs it.
package simulator

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
