//go:build integration

// Package carrier tests `afterboot apply` as Custom Script, Run Command and cloud-init carry it.
package carrier

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
