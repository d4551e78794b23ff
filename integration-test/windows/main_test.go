//go:build integration

// Package windows tests the package for Windows under Wine.
package windows

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
