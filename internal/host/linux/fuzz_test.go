//go:build linux

package linux

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/mutate"
)

// FuzzMounts wants any mount point to come back from the line that the kernel writes for it.
func FuzzMounts(f *testing.F) {
	mutate.Add(f, 200, "mnt/a b", "a - b\\040\t\n")
	kernel := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	f.Fuzz(func(t *testing.T, name []byte) {
		point := "/" + string(name)
		got := parseMounts("36 35 8:1 / " + kernel.Replace(point) + " rw shared:1 - ext4 /dev/sda1 rw\n")
		if len(got) != 1 || got[0].point != point || got[0].kind != "ext4" {
			t.Errorf("got %+v", got)
		}
	})
}
