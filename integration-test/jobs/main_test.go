//go:build integration

// Package jobs tests each job under examples/jobs from start to end, under real systemd.
package jobs

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
