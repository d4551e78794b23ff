package report

import (
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/listname"
)

// Lists names one or more in a sentence, as in `lists "a" and "b"`.
func Lists(names []listname.Name) string {
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, strconv.Quote(string(name)))
	}
	last := len(quoted) - 1
	if last == 0 {
		return "list " + quoted[0]
	}
	return "lists " + strings.Join(quoted[:last], ", ") + " and " + quoted[last]
}
