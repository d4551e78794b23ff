package journal

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/afterboot/afterboot/internal/vmkey"
)

// role is what a seal is for. No seal passes for one of another role.
type role string

const (
	firstBatch role = "first" // which has all records, so that a file that has lost its start is damaged
	laterBatch role = "later"
	witness    role = "witness"
)

func (j *Journal) formatBatch(as role, change Records, number int) []byte {
	var batch []byte
	for _, name := range slices.Sorted(maps.Keys(change)) {
		batch = fmt.Appendf(batch, "%s\t%s\n", name, change[name])
	}
	return append(batch, j.sealOf(as, batch, number)...)
}

func (j *Journal) sealOf(as role, lines []byte, number int) []byte {
	return fmt.Appendf(nil, "=%d %s\n", number, j.key.Sum("journal", string(as), strconv.Itoa(number), string(lines)))
}

func sealLength(number int) int { return len(fmt.Sprintf("=%d \n", number)) + vmkey.SumLength }

// parseBatch reads the batch at the start of content. Its length is zero unless it is whole.
func (j *Journal) parseBatch(content []byte) (change Records, number, length int) {
	as := laterBatch
	if j.number == 0 {
		as = firstBatch
	}
	change = Records{}
	for line := range bytes.Lines(content) {
		name, text, isRecord := bytes.Cut(line, []byte("\t"))
		if isRecord {
			change[string(name)] = bytes.TrimSuffix(text, []byte("\n"))
			length += len(line)
			continue
		}
		_, err := fmt.Sscanf(string(line), "=%d ", &number)
		if err != nil || !bytes.Equal(line, j.sealOf(as, content[:length], number)) {
			break
		}
		return change, number, length + len(line)
	}
	return nil, 0, 0
}
