//go:build integration

// Package faults tests that the promises hold through kills, full disks, damaged state and jumping clocks.
package faults

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
