//go:build integration

// Package lists tests several named lists on one machine.
package lists

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
