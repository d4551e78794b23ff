package redact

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
