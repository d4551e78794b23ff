//go:build integration

// Package steps tests what steps do: scripts, checks, folders, archives, output, secrets and waits.
package steps

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
