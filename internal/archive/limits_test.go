package archive

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/growth"
	"github.com/afterboot/afterboot/integration-test/bed/native"
)

func TestAZipPastALimitLeavesNothing(t *testing.T) {
	f, data := newFolder(t), zipOf(file("a", 0o644, "12345"), file("b", 0o644, "12345"))
	wantInvalid(t, f.extract("bundle", io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), Size{9, 2, maxNames}), "more than 9 B")
	if written := listing(f); len(written) > 0 {
		t.Errorf("it wrote %v", written)
	}
}

func TestFoldersNestOnlySoDeep(t *testing.T) {
	deepest := strings.Repeat("d/", maxDepth) + "a"
	if native.IsWindows { // Wine takes half a minute for such a tree
		must(localName(deepest))
	} else {
		check(extract(newFolder(t), tarOf(file(deepest, 0o644, ""))))
	}
	wantInvalid(t, extract(newFolder(t), tarOf(file(strings.Repeat("d/", maxDepth+1)+"a", 0o644, ""))), "more than 128 folders deep")
}

// linked has folders that each hold a file, a hard link to it, and a symbolic link to the one before.
func linked(folders int) []byte {
	var items []item
	for i := range folders {
		at := fmt.Sprintf("d%d/", i)
		items = append(items, file(at+"a", 0o644, ""), hard(at+"b", at+"a"), soft(at+"c", fmt.Sprintf("../d%d/c", i-1)))
	}
	return tarOf(items...)
}

func TestCostGrowsNoFasterThanTheArchive(t *testing.T) {
	native.NeedsSymlinks(t)
	for name, build := range map[string]func(size int) []byte{
		"entries":         linked,
		"a link's length": func(size int) []byte { return tarOf(soft("a", strings.Repeat("b/", 10*size))) },
	} {
		t.Run(name, func(t *testing.T) {
			growth.Linear(t, 20, func(size int) func() {
				f, data := newFolder(t), build(size)
				return func() { check(extract(f, data)) }
			})
		})
	}
}

func BenchmarkExtractLinks(b *testing.B) {
	for _, folders := range []int{100, 1000} {
		b.Run(fmt.Sprint(folders), func(b *testing.B) {
			f, data := newFolder(b), linked(folders)
			for b.Loop() {
				check(extract(f, data))
			}
		})
	}
}
