//go:build integration && slow

package faults

import (
	"testing"
)

func TestStressGigabytesOfOutput(t *testing.T) {
	for name, c := range map[string]struct{ size, flood string }{
		"one endless line": {"2G", endlessLine},
		"short lines":      {"2G", "yes"},
		// These keep the redactor busy. They are still several times the bound on memory.
		"the start of a secret": {"256M", `yes open-sesam | tr -d '\n'`},
		"nothing but a secret":  {"256M", `yes "$TOKEN"`},
		"an endless signature":  {"256M", `yes sig=AAAAAAAAAAAAAAAAAAAAAAAA | tr -d '\n'`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testFlood(t, c.size, c.flood)
		})
	}
}
