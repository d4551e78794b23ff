package journal

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/afterboot/afterboot/internal/vmkey"
)

func (j *Journal) formatBatch(change Records, number int) []byte {
	var batch []byte
	for _, name := range slices.Sorted(maps.Keys(change)) {
		batch = fmt.Appendf(batch, "%s\t%s\n", name, change[name])
	}
	return append(batch, j.sealOf(batch, number)...)
}

func (j *Journal) sealOf(lines []byte, number int) []byte {
	return fmt.Appendf(nil, "=%d %s\n", number, j.key.Sum("journal", strconv.Itoa(number), string(lines)))
}

func sealLength(number int) int { return len(fmt.Sprintf("=%d \n", number)) + vmkey.SumLength }

// parseBatch reads the batch at the start of content. Its length is zero unless it is whole.
func (j *Journal) parseBatch(content []byte) (change Records, number, length int) {
	change = Records{}
	for line := range bytes.Lines(content) {
		name, text, isRecord := bytes.Cut(line, []byte("\t"))
		if isRecord {
			change[string(name)] = bytes.TrimSuffix(text, []byte("\n"))
			length += len(line)
			continue
		}
		_, err := fmt.Sscanf(string(line), "=%d ", &number)
		if err != nil || !bytes.Equal(line, j.sealOf(content[:length], number)) {
			break
		}
		return change, number, length + len(line)
	}
	return nil, 0, 0
}
