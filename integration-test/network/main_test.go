//go:build integration

// Package network tests downloads, images, uploads and Key Vault, and the identities and proxies that they use.
package network

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestMain(m *testing.M) { bed.Main(m) }
