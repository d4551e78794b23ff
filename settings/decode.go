package settings

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/afterboot/afterboot/settings/internal/document"
)

// Decode reads one section, JSON or YAML, into a type of the caller's own, as leniently as [Parse]
// reads Afterboot's. Its error is [Problems], and quotes no value.
//
// T may be built from structs, pointers, slices, maps with string keys, strings, booleans, numbers,
// [time.Duration], [json.RawMessage] and types that implement [encoding.TextUnmarshaler].
// A field is named by its json tag, and may have these as well:
//
//	settings:"required"   the key must be given
//	default:"10s"         the value when it is not
//	enum:"fast,safe"      the values of a string, matched in any case
//	range:"1,65535"       the bounds of an integer
//	most:"100"            the most entries in a list or map
func Decode[T any](section []byte) (T, error) {
	var value, zero T
	var problems Problems
	content := newSection("", &problems)
	content.reader, content.most = document.Reader{}, 0 // what its keys mean is the caller's business
	content.decode(section, &value)
	for i, problem := range problems {
		if problem.Path == "" {
			problems[i].Message = "the section " + problem.Message
		}
	}
	if len(problems) > 0 {
		return zero, problems
	}
	return value, nil
}

// decode reads a whole document into what target points to.
func (s *section) decode(data []byte, target any) place {
	root, v := place{s, ""}, reflect.ValueOf(target).Elem()
	node, err := s.reader.Read(data)
	if err != nil {
		root.reject("%v", err)
	} else if !root.decode(node, v, limits{}) && v.Kind() == reflect.Struct {
		root.decodeStruct(document.Node{}, v) // an empty section still has defaults and required keys
	}
	return root
}

// decode stores a node in v and reports whether it held a value, good or bad.
func (p place) decode(n document.Node, v reflect.Value, l limits) (given bool) {
	t := v.Type()
	switch {
	case n.Kind == document.Null, p.section.isSwamped():
		return false
	case t.Kind() == reflect.Pointer:
		target := reflect.New(t.Elem())
		if given = p.decode(n, target.Elem(), l); given {
			v.Set(target)
		}
		return given
	case t == reflect.TypeFor[json.RawMessage]():
		v.SetBytes(n.JSON())
		return true
	case t == reflect.TypeFor[WrittenFile]() && n.IsScalar():
		p.section.given[p.key("content").path] = p.decodeScalar(n, v, l)
		return true
	case isScalar(t), isVerbatim(n, t):
		return p.decodeScalar(n, v, l)
	case isBlank(n):
		return false
	}

	n, err := p.section.reader.Unwrap(n)
	most, entries := cmp.Or(l.most, p.section.most), len(n.Items)
	if t.Kind() == reflect.Map {
		entries = len(n.Members)
	}
	switch {
	case err != nil:
		p.reject("%v", err)
	case most > 0 && entries > most && t.Kind() != reflect.Struct:
		p.reject("has %d %s, and the limit is %d", entries, entryNoun(t), most)
	case t.Kind() == reflect.Slice:
		return p.decodeList(n, v, l)
	case t == reflect.TypeFor[Condition]():
		return p.decodeCondition(n, v)
	case isInclude(n, t), p.namesLocalFile(n, t):
		p.rejectLocalFile()
	case t == reflect.TypeFor[Settings]() && n.Kind == document.Object:
		p.decodeStruct(withoutAsides(n), v)
	case n.IsScalar() && hasShorthand(t):
		return p.decodeScalar(n, v, l)
	case n.Kind == document.List && t == reflect.TypeFor[Settings]():
		p.reject("must be an object, not a list; a list of steps goes under the key steps")
	case n.Kind == document.List && t == reflect.TypeFor[map[string]WrittenFile]():
		p.reject("must be an object with each file's path as a key, as in {/etc/app.conf: {content: TEXT}}, and not a list")
	case n.Kind != document.Object:
		p.reject("must be an object, not %s%s", n.Kind, depthHint(n.Text))
	case t.Kind() == reflect.Map:
		return p.decodeMap(n, v, l)
	default:
		p.decodeStruct(n, v)
	}
	return true
}

func entryNoun(t reflect.Type) string {
	if t == reflect.TypeFor[[]Step]() {
		return "steps"
	}
	return "entries"
}

// isBlank reports whether a node is an empty string, which is how templates leave a value out.
func isBlank(n document.Node) bool {
	return n.Kind == document.String && strings.TrimSpace(n.Text) == ""
}

func isVoid(n document.Node) bool { return n.Kind == document.Null || isBlank(n) }

// isAbsent reports whether a key is null. YAML reads {A:b} as the key "A:b" with no value, which
// must not pass for that.
func isAbsent(m document.Member) bool {
	return m.Value.Kind == document.Null && !strings.Contains(m.Key, ":")
}

// depthHint recognises what ConvertTo-Json leaves of values that are nested too deep for it.
func depthHint(text string) string {
	if strings.HasPrefix(text, "System.Collections.") || text == "System.Object[]" || strings.HasPrefix(text, "@{") {
		return "; in PowerShell, give ConvertTo-Json a larger -Depth"
	}
	return ""
}

func (p place) decodeList(n document.Node, v reflect.Value, l limits) bool {
	items := n.Items
	if n.Kind != document.List {
		items = []document.Node{n}
	}
	var positions []string
	for i, item := range items {
		if isVoid(item) {
			continue
		}
		element := reflect.New(v.Type().Elem()).Elem()
		at := p.itemAt(i, item)
		at.decode(item, element, l)
		v.Set(reflect.Append(v, element))
		positions = append(positions, at.path)
	}
	p.section.positions[p.path] = positions
	return len(positions) > 0
}

func (p place) decodeMap(n document.Node, v reflect.Value, l limits) bool {
	decoded := reflect.MakeMap(v.Type())
	for i, member := range n.Members {
		at, key := p.member(member.Key, i), reflect.ValueOf(member.Key).Convert(v.Type().Key())
		isFile := v.Type().Elem() == reflect.TypeFor[WrittenFile]()
		switch absent := isAbsent(member) || (isFile && member.Value.Kind == document.Null && onDrive.MatchString(member.Key)); {
		case absent && member.Value.IsLeftEmpty() && isFile:
			at.failIfNew(`has nothing under it; for an empty file, write ""`)
		case absent:
		case member.Value.Kind == document.Null:
			at.fail("has no value; in YAML, put a space after the colon")
		case decoded.MapIndex(key).IsValid():
			at.fail("is given twice")
		default:
			element := reflect.New(v.Type().Elem()).Elem()
			p.section.entries[entry{p.path, member.Key}] = i
			at.decode(member.Value, element, l)
			decoded.SetMapIndex(key, element)
			v.Set(decoded)
		}
	}
	return decoded.Len() > 0
}

func (p place) decodeStruct(n document.Node, v reflect.Value) {
	fields := fieldsOf(v.Type())
	seen := make([]bool, len(fields))
	for i, member := range n.Members {
		known := indexOfField(fields, member.Key)
		if known >= 0 {
			p.key(fields[known].name).checkNotEmpty(fields[known], member.Value)
		}
		switch {
		case isAbsent(member), p.section.isSwamped():
		case known < 0:
			p.member(member.Key, i).stray(member, v.Type())
		case seen[known]:
			p.key(fields[known].name).fail("is given twice")
		default:
			seen[known] = true
			f := fields[known]
			at := p.key(f.name)
			p.section.given[at.path] = at.decode(member.Value, fieldValue(v, f), f.limits)
		}
	}
	for _, f := range fields {
		switch at := p.key(f.name); {
		case at.given():
		case f.required:
			at.reject("is required")
		case f.fallback != "":
			at.decode(document.Node{Kind: document.String, Text: f.fallback}, fieldValue(v, f), f.limits)
		case f.typ.Kind() == reflect.Struct && !isScalar(f.typ):
			at.decodeStruct(document.Node{}, fieldValue(v, f))
		}
	}
}

// fieldValue returns a field of v, allocating the embedded structs on the way to it.
func fieldValue(v reflect.Value, f field) reflect.Value {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = reflect.Indirect(v).Field(i)
	}
	return v
}
