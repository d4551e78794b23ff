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
	case isScalar(t), isVerbatim(n, t):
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
			n.Items[i] = p.itemAt(i, item).walk(item, t.Elem(), visit)
		}
	case t.Kind() == reflect.Map:
		for i, member := range n.Members {
			valueType := t.Elem()
			if t == reflect.TypeFor[Condition]() && isOneGlob(member.Value) {
				valueType = valueType.Elem()
			}
			n.Members[i].Value = p.member(member.Key, i).walk(member.Value, valueType, visit)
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
	return s.walk(node, visit).Source()
}

// walk goes through settings, or through a bare list of steps.
func (s *section) walk(root document.Node, visit rewrite) document.Node {
	if root.Kind == document.List {
		return place{s, "steps"}.walk(root, reflect.TypeFor[[]Step](), visit)
	}
	return place{s, ""}.walk(root, reflect.TypeFor[Settings](), visit)
}

func textNode(text string) document.Node { return document.Node{Kind: document.String, Text: text} }

func textMember(key, text string) document.Member {
	return document.Member{Key: key, Value: textNode(text)}
}

func listNode(items ...document.Node) document.Node {
	return document.Node{Kind: document.List, Items: items}
}

func object(members ...document.Member) document.Node {
	return document.Node{Kind: document.Object, Members: members}
}

// withoutPath takes the path out of an error, since it may be protected.
func withoutPath(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("no such file or directory") // in the same words on every system
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return cause.Err
	}
	return err
}
