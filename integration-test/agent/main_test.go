//go:build integration

// Package agent tests the extension's life under the guest agent and systemd: requests, refusals, reboots and removal.
package agent

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
