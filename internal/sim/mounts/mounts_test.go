//go:build linux

package mounts

import (
	"slices"
	"testing"
)

func TestBelowFindsTheMountsInAFolderAndNoOthers(t *testing.T) {
	table := parse("/dev/sda1 / ext4 rw 0 0\nudev /tmp/my\\040vm/work/dev devtmpfs rw 0 0\n")
	inner := Table{{Point: "/tmp/my vm/work/dev", Kind: "devtmpfs"}}
	for dir, want := range map[string]Table{"/": inner, "/tmp/my vm": inner, "/tmp/my": nil, "/tmp/my vm/work/dev": nil} {
		if got := table.Below(dir); !slices.Equal(got, want) {
			t.Errorf("below %s: got %v, want %v", dir, got, want)
		}
	}
}
