//go:build linux

// Package mounts lists what is mounted in this process's namespace.
package mounts

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// Mount is one mounted file system.
type Mount struct {
	Point string
	Kind  string // such as ext4
}

// Table holds mounts in the order in which they were made.
type Table []Mount

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// Read returns the present table.
func Read() (Table, error) {
	text, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return nil, fmt.Errorf("cannot list mounts: %w", err)
	}
	return parse(string(text)), nil
}

func parse(text string) Table {
	var table Table
	for line := range strings.Lines(text) {
		if fields := strings.Split(line, " "); len(fields) > 2 {
			table = append(table, Mount{Point: unescape.Replace(fields[1]), Kind: fields[2]})
		}
	}
	return table
}

// Below returns the mounts inside dir, which is a path without links. One on dir itself is left out.
func (t Table) Below(dir string) Table {
	prefix := strings.TrimSuffix(dir, "/") + "/"
	var below Table
	for _, mount := range t {
		if mount.Point != dir && strings.HasPrefix(mount.Point, prefix) {
			below = append(below, mount)
		}
	}
	return below
}

// Has reports whether something is mounted on point.
func (t Table) Has(point string) bool {
	return slices.ContainsFunc(t, func(mount Mount) bool { return mount.Point == point })
}
