//go:build linux || windows

package terminal

import (
	"fmt"

	"github.com/afterboot/afterboot/internal/turn"
)

// Turns shows who has a turn.
func (t *Terminal) Turns(first turn.Roll) {
	for i, roll := range first.All() {
		if i > 0 {
			fmt.Fprintln(t.out)
		}
		if roll.Lender != "" {
			fmt.Fprintf(t.out, "In the rollout of list %q:\n", roll.Lender)
		}
		t.roll(roll)
	}
}

func (t *Terminal) roll(roll turn.Roll) {
	if roll.Released != nil {
		fmt.Fprintf(t.out, "Released %s.\n", roll.Released.Name)
	}
	if len(roll.Holders) == 0 {
		fmt.Fprintf(t.out, "No machine has a turn in %s.\n", roll.Store)
		return
	}
	rows := [][]string{{"NAME", "STATE", "LIST", "CHANGE", "SINCE", "LAST HEARD", "ID"}}
	for _, h := range roll.Holders {
		rows = append(rows, []string{h.Name, string(h.State), string(h.List), h.Change, h.Since.Format(turn.TimeLayout), h.Heard.Format(turn.TimeLayout), h.ID})
	}
	t.table(rows)
}
