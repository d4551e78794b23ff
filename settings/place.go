package settings

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/settings/internal/document"
)

// section is one document on its way through decoding and validation.
type section struct {
	name     string
	public   bool // its values may be quoted
	problems *Problems
	ifNew    Problems // those that refuse only new settings
	reader   document.Reader
	most     int // entries in a list or map; 0 for no limit

	given      map[string]bool     // the paths that hold a value
	unreadable map[string]bool     // the paths whose value could not be decoded
	positions  map[string][]string // for each list, where its items were written
	entries    map[entry]int       // where each key of a map stood
	strays     map[Problem]bool    // the problems that are unknown keys

	namesLocalFiles bool // so it must be rendered
}

// entry is a key of the map at a path.
type entry struct{ path, key string }

func newSection(name string, problems *Problems) *section {
	return &section{
		name: name, public: name == publicSection, problems: problems, reader: newReader(), most: maxItems,
		given: map[string]bool{}, unreadable: map[string]bool{}, positions: map[string][]string{}, strays: map[Problem]bool{},
		entries: map[entry]int{},
	}
}

// newReader returns a reader of Afterboot's own settings.
func newReader() document.Reader { return document.Reader{TextKey: "env"} }

// isSwamped reports whether there are so many problems that looking for more would help nobody.
func (s *section) isSwamped() bool { return len(*s.problems) > maxProblems }

// place is where a value stands, and so where its problems are reported.
type place struct {
	section *section
	path    string
}

func (p place) key(name string) place {
	if p.path != "" {
		name = p.path + "." + name
	}
	return place{p.section, name}
}

var (
	plainKey  = lazy.Compile(`^[A-Za-z_$][A-Za-z0-9_.-]{0,63}$`)
	plainPath = lazy.Compile(`^(/[A-Za-z0-9_./@+-]{1,200}|[A-Za-z]:[\\/][A-Za-z0-9_./@+\\ ()-]{1,200})$`)
)

// member is key for a name that came with the settings. One that does not look like a key may be
// a value that lost its quotes, so it is told by its position.
func (p place) member(name string, position int) place {
	if p.section.public && strings.HasSuffix(p.path, ".write") && plainPath.MatchString(name) {
		return place{p.section, p.path + "[" + name + "]"}
	}
	if !plainKey.MatchString(name) {
		name = fmt.Sprintf("<key %d>", position+1)
	}
	return p.key(name)
}

// entry returns the place of a decoded map's value.
func (p place) entry(key string) place { return p.member(key, p.section.entries[entry{p.path, key}]) }

// reportingTo returns the same place for a later check, whose problems are kept apart. A step that was not parsed has no place.
func (p place) reportingTo(problems *Problems) place {
	if p.section == nil {
		return place{newSection("", problems), ""}
	}
	apart := *p.section
	apart.problems, apart.ifNew = problems, nil
	return place{&apart, p.path}
}

// item returns the place of a decoded list's item.
func (p place) item(i int) place {
	if positions := p.section.positions[p.path]; i < len(positions) {
		return place{p.section, positions[i]}
	}
	return p.itemAt(i, document.Node{})
}

// itemAt returns the place of an item as it was read, with nulls and includes around it.
func (p place) itemAt(i int, item document.Node) place {
	return place{p.section, p.path + cmp.Or(item.Origin, "["+strconv.Itoa(i)+"]")}
}

func (p place) given() bool { return p.section.given[p.path] }

// written reports whether the key is there, be it with an empty value.
func (p place) written() bool {
	_, found := p.section.given[p.path]
	return found
}

// readable reports whether the value here, and each one around it, could be decoded.
func (p place) readable() bool {
	for path := p.path; !p.section.unreadable[path]; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
		if path == "" {
			return true
		}
	}
	return false
}

// show returns a value for a message, or a stand-in for it if it is protected.
func (p place) show(value, standIn string) string {
	if !p.section.public {
		return standIn
	}
	if hasMisjoinedSAS(value) {
		return standIn
	}
	value, _, _ = strings.Cut(value, "?") // a URL in the wrong place still has its signature
	const most = 80
	if utf8.RuneCountInString(value) > most {
		return fmt.Sprintf("%.*q…", most, value)
	}
	return strconv.Quote(value)
}

func (p place) problem(format string, args ...any) Problem {
	return Problem{Section: p.section.name, Path: p.path, Message: fmt.Sprintf(format, args...)}
}

// report records a problem, unless it only follows from a value that could not be decoded.
func (p place) report(problem Problem) {
	if p.section.isSwamped() || !p.readable() {
		return
	}
	if len(*p.section.problems) == maxProblems {
		problem = Problem{Message: fmt.Sprintf("the rest was not checked, after %d problems", maxProblems)}
	}
	*p.section.problems = append(*p.section.problems, problem)
}

func (p place) fail(format string, args ...any) { p.report(p.problem(format, args...)) }

// reject records why the value here cannot be decoded.
func (p place) reject(format string, args ...any) {
	p.fail(format, args...)
	p.section.unreadable[p.path] = true
}
