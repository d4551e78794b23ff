//go:build integration

package wine

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/afterboot/afterboot/internal/retry"
)

// Now and then a program that exits hangs for good: Wine has ended its other threads, and one had a lock of Wine's own.

// endStuckExits kills such programs for as long as the test lasts. Their exit code may be lost.
func (v *VM) endStuckExits() {
	var suspects []int
	for ctx := v.T.Context(); retry.Sleep(ctx, time.Second) == nil; {
		stuck := stuckBelow(int(v.firstProcess.Load()))
		for _, id := range stuck {
			if slices.Contains(suspects, id) {
				v.T.Logf("Wine has hung at the exit of process %d, which is killed", id)
				_ = syscall.Kill(id, syscall.SIGKILL) // a reboot may have come first
			}
		}
		suspects = stuck
	}
}

// stuckBelow returns the children whose only thread waits, with no time limit, for a lock that no other process can free.
func stuckBelow(parent int) (stuck []int) {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", parent))
	for child := range strings.FieldsSeq(string(children)) {
		var calls [][]string
		threads, _ := filepath.Glob("/proc/" + child + "/task/*/syscall")
		for _, thread := range threads {
			if call, _ := os.ReadFile(thread); !strings.HasPrefix(string(call), "-1 0x0 ") { // which has ended
				calls = append(calls, strings.Fields(string(call)))
			}
		}
		const futex, waitPrivate, contended, noLimit = "202", "0x80", "0x2", "0x0"
		if len(calls) == 1 && len(calls[0]) > 4 && calls[0][0] == futex && slices.Equal(calls[0][2:5], []string{waitPrivate, contended, noLimit}) {
			id, _ := strconv.Atoi(child)
			stuck = append(stuck, id)
		}
	}
	return stuck
}
