package redact

import (
	"encoding/binary"
	"slices"
	"sort"
)

// needles are texts to find all at once, at a cost that hardly grows with their number.
type needles struct {
	sorted []string
	// Two filters rule out nearly every place in a text before any needle is compared.
	pairs [1 << 16]start      // by the first two bytes
	quads [1 << quadBits]bool // by a hash of the first four
}

// start is what a pair of bytes says about the place where it stands.
type start uint8

const (
	noStart   start = iota
	longStart       // a needle of four bytes or more starts so
	anyStart        // a shorter needle does, or the pair may be part of an escape
)

const (
	quadSize = 4
	quadBits = 18
)

func quadHash(text []byte) uint32 {
	const goldenRatio = 0x9E3779B1
	return binary.LittleEndian.Uint32(text) * goldenRatio >> (32 - quadBits)
}

// newNeedles returns nil if there are none.
func newNeedles(all []string) *needles {
	if len(all) == 0 {
		return nil
	}
	slices.Sort(all)
	n := &needles{sorted: slices.Compact(all)}
	var isFirst, isWhole [256]bool
	for _, needle := range n.sorted {
		isFirst[needle[0]] = true
		switch {
		case len(needle) == 1:
			isWhole[needle[0]] = true
		case len(needle) < quadSize:
			n.allow(needle[0], needle[1], anyStart)
		default:
			n.allow(needle[0], needle[1], longStart)
			n.quads[quadHash([]byte(needle[:quadSize]))] = true
		}
	}
	for pair := range n.pairs {
		first, second := byte(pair), byte(pair>>8)
		switch {
		case isWhole[first], opensEscape(first, second), first == '+' && isFirst[' ']:
			n.allow(first, second, anyStart)
		case isFirst[first] && isSpecial[second]:
			n.allow(first, second, anyStart)
		}
	}
	return n
}

func (n *needles) allow(first, second byte, kind start) {
	pair := int(first) | int(second)<<8
	n.pairs[pair] = max(n.pairs[pair], kind)
}

// skip returns the first place from at on where a needle might start. The last few bytes always might.
func (n *needles) skip(text []byte, at int) int {
	for ; at+quadSize <= len(text); at++ {
		switch n.pairs[binary.LittleEndian.Uint16(text[at:])] {
		case noStart:
		case anyStart:
			return at
		case longStart:
			if n.quads[quadHash(text[at:])] || isSpecial[text[at+2]] || isSpecial[text[at+3]] {
				return at
			}
		}
	}
	return at
}

// prefix stands for the needles sorted[from:to], which share their first length bytes.
type prefix struct{ from, to, length int }

func (n *needles) emptyPrefix() prefix { return prefix{to: len(n.sorted)} }

// isNeedle reports whether the prefix is itself a whole needle.
func (n *needles) isNeedle(p prefix) bool { return len(n.sorted[p.from]) == p.length }

// canGrow reports whether a longer needle has the prefix.
func (n *needles) canGrow(p prefix) bool { return len(n.sorted[p.to-1]) > p.length }

// extend adds one byte to a prefix, and reports whether any needle still starts so.
func (n *needles) extend(p prefix, next byte) (prefix, bool) {
	if n.isNeedle(p) {
		p.from++
	}
	left := n.sorted[p.from:p.to]
	from := sort.Search(len(left), func(i int) bool { return left[i][p.length] >= next })
	if from == len(left) || left[from][p.length] != next {
		return prefix{}, false
	}
	to := sort.Search(len(left), func(i int) bool { return left[i][p.length] > next })
	return prefix{from: p.from + from, to: p.from + to, length: p.length + 1}, true
}
