package settings

import (
	"errors"
	"io/fs"
	"reflect"

	"github.com/afterboot/afterboot/settings/internal/document"
)

// rewrite returns what is to stand in place of a value that will be decoded into a t.
type rewrite func(at place, n document.Node, t reflect.Type) document.Node

// walk goes through a document as decode does, and returns it with each value rewritten, the inner
// ones first, and with JSON taken out of its strings. What decode would refuse is left as it is.
func (p place) walk(n document.Node, t reflect.Type, visit rewrite) document.Node {
	switch {
	case t.Kind() == reflect.Pointer:
		return p.walk(n, t.Elem(), visit)
	case isScalar(t), t == reflect.TypeFor[Secret]() && !namesVault(n):
		return visit(p, n, t)
	case n.Kind == document.Null, isBlank(n):
		return n
	}
	if inner, err := p.section.reader.Unwrap(n); err == nil && (inner.Kind == document.List || inner.Kind == document.Object) {
		n = inner
	}
	switch {
	case t.Kind() == reflect.Slice && n.Kind != document.List:
		return p.item(0).walk(n, t.Elem(), visit)
	case t.Kind() == reflect.Slice:
		for i, item := range n.Items {
			n.Items[i] = p.item(i).walk(item, t.Elem(), visit)
		}
	case t.Kind() == reflect.Map:
		for i, member := range n.Members {
			n.Members[i].Value = p.member(member.Key, i).walk(member.Value, t.Elem(), visit)
		}
	default:
		fields := fieldsOf(t)
		for i, member := range n.Members {
			if known := indexOfField(fields, member.Key); known >= 0 {
				n.Members[i].Value = p.key(fields[known].name).walk(member.Value, fields[known].typ, visit)
			}
		}
	}
	return visit(p, n, t)
}

// rewriteSection returns a section as JSON, rewritten. One that is empty or cannot be read is
// returned as it is, for [Parse] to judge.
func rewriteSection(s *section, data []byte, visit rewrite) []byte {
	node, err := s.reader.Read(data)
	if err != nil || node.Kind == document.Null {
		return data
	}
	return place{s, ""}.walk(node, reflect.TypeFor[Settings](), visit).Source()
}

func textNode(text string) document.Node { return document.Node{Kind: document.String, Text: text} }

func textMember(key, text string) document.Member {
	return document.Member{Key: key, Value: textNode(text)}
}

func object(members ...document.Member) document.Node {
	return document.Node{Kind: document.Object, Members: members}
}

// withoutPath takes the path out of an error, since it may be protected.
func withoutPath(err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return cause.Err
	}
	return err
}

// rewritten is rewriteSection for both sections.
func (s Sections) rewritten(problems *Problems, visit rewrite) Sections {
	return Sections{
		Public:    rewriteSection(newSection(publicSection, problems), s.Public, visit),
		Protected: rewriteSection(newSection(protectedSection, problems), s.Protected, visit),
	}
}
