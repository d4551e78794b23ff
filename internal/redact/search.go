package redact

import "strings"

// How many bytes that stand for nothing may come between two of a needle's.
const (
	maxQuoting = 12
	maxWrap    = 40 // a line break and the next line's indentation
)

// search finds needles in a text, however each of their characters is escaped.
// From one place it follows every reading of the text for as long as some needle starts that way.
type search struct {
	needles *needles
	decoder
	found match

	pending  []path
	followed map[path]bool
	readings []reading
}

// path is one way to read the text up to a place.
type path struct {
	prefix
	at int
}

// match is what starts at one place in a text.
type match struct {
	end int // of the longest needle there, or 0
	// unfinished says that the text ends in what could still become a needle, and begun how many of its bytes have come.
	unfinished bool
	begun      int
}

// from returns what starts at a place.
func (s *search) from(at int) match {
	s.found = match{}
	const cheapToClear = 8
	if len(s.followed) > cheapToClear {
		s.followed = nil
	}
	clear(s.followed)
	s.pending = s.pending[:0]
	s.follow(path{s.needles.emptyPrefix(), at})
	for i := 0; i < len(s.pending); i++ { // which grows meanwhile
		s.follow(s.pending[i])
	}
	return s.found
}

// follow takes the text as it is written, and notes each other reading on the way for later.
func (s *search) follow(p path) {
	for {
		if s.needles.isNeedle(p.prefix) {
			s.found.end = max(s.found.end, p.at)
		}
		if !s.needles.canGrow(p.prefix) {
			return
		}
		s.ranOut = false
		if p.length >= MinPart && (s.has(p.at, "...") || s.has(p.at, "…")) { // a table has cut the rest off
			s.found.end = max(s.found.end, p.at)
		}
		next := s.peek(p.at)
		if isSpecial[next] {
			s.branch(p)
		}
		if s.ranOut {
			s.found.unfinished = true
			s.found.begun = max(s.found.begun, p.length)
		}
		longer, fits := s.needles.extend(p.prefix, next)
		if !fits || p.at == len(s.text) {
			return
		}
		p = path{longer, p.at + 1}
	}
}

// branch notes the paths on which the next character is escaped, or comes after quoting or a line break.
func (s *search) branch(p path) {
	ignored, widest := s.gapAfter(p)
	var reached [maxWrap + 1]bool // the widths that the gap can have
	reached[0] = true
	for gap, furthest := 0, 0; gap <= furthest; gap++ {
		if !reached[gap] {
			continue
		}
		at := p.at + gap
		s.readings = s.escapes(s.readings[:0], at)
		if at == len(s.text) {
			return
		}
		s.readings = append(s.readings, reading{oneByte(rune(s.text[at])), at + 1})
		for i, r := range s.readings {
			isFollowed := gap == 0 && i == len(s.readings)-1 // by the caller
			if !isFollowed {
				s.take(p.prefix, r)
			}
			wider := r.end - p.at
			if wider <= widest && len(r.meaning) == 1 && strings.Contains(ignored, r.meaning) {
				reached[wider] = true
				furthest = max(furthest, wider)
			}
		}
	}
}

// gapAfter returns the characters that may stand for nothing at the end of a path, and how many bytes of them.
func (s *search) gapAfter(p path) (ignored string, widest int) {
	switch {
	case p.length == 0:
		return "", 0
	case s.followsEncodedLine(p.at):
		return quoting + " \t\r\n", maxWrap
	}
	return quoting, maxQuoting
}

// take notes the path that goes on with a reading, if a needle does and the path is new.
func (s *search) take(p prefix, r reading) {
	for i := range len(r.meaning) {
		var fits bool
		p, fits = s.needles.extend(p, r.meaning[i])
		if !fits {
			return
		}
	}
	next := path{p, r.end}
	if s.followed[next] {
		return
	}
	if s.followed == nil {
		s.followed = map[path]bool{}
	}
	s.followed[next] = true
	s.pending = append(s.pending, next)
}
