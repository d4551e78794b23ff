package redact

import (
	"bytes"

	"github.com/afterboot/afterboot/internal/lazy"
)

// `curl --trace-ascii` breaks what it sends into lines of 64 bytes, each after its offset, such as "0040: ".
const (
	traceOffsetWidth = len("0040: ")
	traceLineWidth   = traceOffsetWidth + 64
)

// pastTraceBreak returns where the text goes on after such a break, or the same place if there is none.
func (d *decoder) pastTraceBreak(at int) int {
	endsFullLine := at >= traceLineWidth && d.peek(at) == '\n' && d.hasTraceOffset(at-traceLineWidth)
	if endsFullLine && d.hasTraceOffset(at+1) {
		return at + 1 + traceOffsetWidth
	}
	return at
}

func (d *decoder) hasTraceOffset(at int) bool {
	const digits = 4
	_, isNumber := d.number(at, digits, 16)
	return isNumber && d.has(at+digits, ": ")
}

// `curl --trace` prints rows of 16 bytes after their offset, in hexadecimal and then as text.
// Any secret may lie in them, in any spelling and cut anywhere, so a row is hidden whole.
const (
	dumpKey      = "0: " // how each offset ends
	dumpRowWidth = 16*len("5a ") + 16
)

var dumpRow = lazy.Compile(`^[0-9a-f]{2} (?:[0-9a-f]{2} |   ){15}[ -~]+`)

// hideDumpRows returns where an unfinished row starts, or else the text's end.
func (w *Writer) hideDumpRows() (unfinished int) {
	text := w.stream.Text
	if w.needles == nil {
		return len(text)
	}
	for start := max(0, w.stream.Decided-len(dumpKey)); ; {
		next := bytes.Index(text[start:], []byte(dumpKey))
		if next < 0 {
			return len(text)
		}
		start += next + len(dumpKey)
		if start < traceOffsetWidth || !(&decoder{text: text}).hasTraceOffset(start-traceOffsetWidth) {
			continue
		}
		row := text[start:min(len(text), start+dumpRowWidth)]
		w.hide(start, start+len(dumpRow().Find(row)))
		if len(row) < dumpRowWidth && !bytes.Contains(row, []byte("\n")) {
			return start
		}
	}
}
