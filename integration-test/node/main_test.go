//go:build integration

// Package node tests how a Kubernetes node is held and released, against a real control plane.
package node

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
