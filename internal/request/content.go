package request

import (
	"strconv"
	"strings"
)

// ContentIn returns the Content that these settings would have in another request, which may have another number.
func (o *Opened) ContentIn(other *Request) string {
	origin := "apply"
	if sequence, has := other.Sequence(); has {
		origin = strconv.Itoa(sequence)
	}
	_, sections, _ := strings.Cut(o.Content, "\n")
	return origin + "\n" + sections
}
