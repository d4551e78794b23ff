//go:build integration

package bed

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Probe learns what really ran on a machine without asking Afterboot. It puts three commands on
// the steps' PATH:
//
//	mark [WORD]   adds WORD, or else the step's name, to a ledger
//	hold          blocks until the test calls Release
//	works         fails from when the test calls Break until it calls Mend
type Probe struct {
	T   *testing.T
	dir string
}

// ProbeDir is the probe's folder, below a machine's root.
const ProbeDir = "probe"

var probeCommands = map[string]string{
	"mark":  `echo "${1:-$AFTERBOOT_STEP}" >>"$probe/ledger"`,
	"hold":  `until [ -e "$probe/released" ]; do sleep 0.05; done`,
	"works": `test ! -e "$probe/broken"`,
}

// NewProbe installs the commands on the disk at root.
func NewProbe(t *testing.T, root string) Probe {
	p := NewProbeFolder(t, root)
	for name, body := range probeCommands {
		script := fmt.Sprintf("#!/bin/sh\nprobe=${0%%/usr/local/bin/*}/%s\n%s\n", ProbeDir, body)
		WriteProgram(t, filepath.Join(root, "usr/local/bin", name), script)
	}
	return p
}

// NewProbeFolder is NewProbe for a machine that has the commands in a form of its own.
func NewProbeFolder(t *testing.T, root string) Probe {
	p := Probe{T: t, dir: filepath.Join(root, ProbeDir)}
	Must(t, os.Mkdir(p.dir, 0o755))
	Must(t, os.WriteFile(p.ProbeFile("ledger"), nil, 0o666))
	Must(t, os.Chmod(p.ProbeFile("ledger"), 0o666)) // for steps with a user of their own
	return p
}

// ProbeFile returns the path of a file in the probe's folder.
func (p Probe) ProbeFile(name string) string { return filepath.Join(p.dir, name) }

// Release ends every `hold`, now and from now on.
func (p Probe) Release() { Must(p.T, os.WriteFile(p.ProbeFile("released"), nil, 0o644)) }

// Break makes `works` fail.
func (p Probe) Break() { Must(p.T, os.WriteFile(p.ProbeFile("broken"), nil, 0o644)) }

// Mend makes `works` pass again.
func (p Probe) Mend() { Must(p.T, os.Remove(p.ProbeFile("broken"))) }

// Marks returns the ledger.
func (p Probe) Marks() []string {
	ledger, err := os.ReadFile(p.ProbeFile("ledger"))
	Must(p.T, err)
	return strings.Fields(string(ledger))
}

func (p Probe) ledgerIs(marks []string) error {
	if got := p.Marks(); !slices.Equal(got, marks) {
		return fmt.Errorf("the steps marked %q, want %q", got, marks)
	}
	return nil
}

// WantMarks checks all that has been marked since the machine was made.
func (p Probe) WantMarks(marks ...string) {
	p.T.Helper()
	Must(p.T, p.ledgerIs(marks))
}

// AwaitMarks waits until the ledger has exactly these marks.
func (p Probe) AwaitMarks(marks ...string) {
	p.T.Helper()
	Eventually(p.T, func() error { return p.ledgerIs(marks) })
}
