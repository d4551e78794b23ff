//go:build integration

// Package cli tests the command line, and how the files that a user writes are read.
package cli

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
