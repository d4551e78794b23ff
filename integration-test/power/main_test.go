//go:build integration && slow

// Package power cuts the power of a QEMU guest at random moments of a run, and checks Afterboot's
// promise against what the guest said on a serial port and what was left on its disk.
//
// POWER_CUTS is the least number of cuts. POWER_SEED repeats their plan, though not the guest's timing.
package power

import (
	"log"
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/isolate"
)

func TestMain(m *testing.M) {
	if os.Args[0] == storeProgram {
		log.Fatal(serveStore())
	}
	os.Exit(isolate.Run(m))
}
