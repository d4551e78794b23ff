//go:build integration

// Package application tests `afterboot apply` as a VM Application carries it, under real systemd and with real reboots.
package application

import (
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// TestMain is also the stand-in for the manager, when a guest starts this program by that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != managerProgram {
		bed.Main(m)
	} else if err := manage(); err != nil {
		log.Fatal(err)
	}
}
