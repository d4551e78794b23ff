package fetch

import (
	"cmp"
	"slices"
)

// span is the bytes of a file from From up to, but not including, To.
type span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// spans is a set of a file's bytes: in order, none empty, and with a gap between any two.
type spans []span

// with returns a new set that has the bytes of added too.
func (s spans) with(added span) spans {
	all := append(slices.Clone(s), added)
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.From, b.From) })
	merged := all[:0]
	for _, next := range all {
		switch last := len(merged) - 1; {
		case next.From >= next.To:
		case last >= 0 && next.From <= merged[last].To:
			merged[last].To = max(merged[last].To, next.To)
		default:
			merged = append(merged, next)
		}
	}
	return merged
}

func (s spans) size() (n int64) {
	for _, part := range s {
		n += part.To - part.From
	}
	return n
}

// prefix returns how many bytes there are before the first gap.
func (s spans) prefix() int64 {
	if len(s) == 0 || s[0].From > 0 {
		return 0
	}
	return s[0].To
}

// fit reports whether s is a proper set of the bytes of a file of this size.
func (s spans) fit(size int64) bool {
	whole := span{0, size}
	return slices.Equal(s.with(span{}), s) && slices.Equal(s.with(whole), spans{whole})
}

// missing cuts what s lacks of a file into the pieces to ask for, in order. Early pieces are small, so that
// hashing, which needs them in order, has work soon. Later ones are large, so that fewer requests are made.
// The last are small again, so that all lanes finish together.
func (s spans) missing(total int64) []span {
	smallest := int64(minPiece)
	if total < rangedSize {
		smallest = total
	}
	var pieces []span
	var from int64
	for _, held := range append(slices.Clone(s), span{total, total}) {
		for from < held.From {
			size := min(from/4, (total-from)/maxLanes, maxPiece)
			to := min(from+max(size, smallest), held.From)
			pieces = append(pieces, span{from, to})
			from = to
		}
		from = held.To
	}
	return pieces
}
