//go:build linux

package sim

import (
	"os"
	"slices"
	"strings"
)

// kernels names the kernel images that scripts find in /boot.
func (m *Machine) kernels() (names []string) {
	entries, _ := os.ReadDir(m.seenByScripts("/boot")) // not every computer has one
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "vmlinuz-") || strings.HasPrefix(name, "Image-") {
			names = append(names, name)
		}
	}
	return names
}

// notesOnKernels names those that scripts have installed. Each simulated boot runs on this computer's kernel.
func (m *Machine) notesOnKernels() (notes []string) {
	for _, name := range m.kernels() {
		if !slices.Contains(m.firstKernels, name) {
			notes = append(notes, "the new kernel "+name+": it never runs, and reboot: ifRequired may miss it")
		}
	}
	return notes
}
