package terminal

import (
	"fmt"

	"github.com/afterboot/afterboot/internal/report"
)

// Lists shows the report of each list, under its name.
func (t *Terminal) Lists(reports []report.Report) {
	for i, r := range reports {
		if i > 0 {
			fmt.Fprintln(t.out)
		}
		fmt.Fprintf(t.out, "==> %s <==\n", r.List)
		t.Report(r)
	}
}

// OtherLists follows one list's report with a line for each of the others.
func (t *Terminal) OtherLists(reports []report.Report) {
	if len(reports) == 0 {
		return
	}
	rows := [][]string{{"OTHER LIST", "STATE", "WHY"}}
	for _, r := range reports {
		var why string
		if r.Failure != nil {
			why = join(r.Failure.Code.String(), r.Failure.Step)
		}
		rows = append(rows, []string{string(r.List), string(r.State), why})
	}
	fmt.Fprintln(t.out)
	t.table(rows)
	fmt.Fprintln(t.out, "\nSee one with --name LIST, or every list with --all.")
}
