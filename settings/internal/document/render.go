package document

import "github.com/tailscale/hujson"

// leftEmpty is the comment that stands before a null for which YAML had nothing at all.
const leftEmpty = "/* left empty */"

// OrderedJSON is [Node.JSON] with the keys in the order in which they were written.
func (n Node) OrderedJSON() []byte {
	value := n.value()
	value.Minimize()
	return value.Pack()
}

// Source returns JSON that a [Reader] reads as this very node. Comments keep what [Node.IsLeftEmpty] tells.
func (n Node) Source() []byte {
	value := n.value()
	return value.Pack()
}

func (n Node) value() hujson.Value {
	switch n.Kind {
	case List:
		list := new(hujson.Array)
		for _, item := range n.Items {
			list.Elements = append(list.Elements, item.value())
		}
		return hujson.Value{Value: list}
	case Object:
		object := new(hujson.Object)
		for _, member := range n.Members {
			name := hujson.Value{Value: hujson.String(member.Key)}
			object.Members = append(object.Members, hujson.ObjectMember{Name: name, Value: member.Value.value()})
		}
		return hujson.Value{Value: object}
	default:
		literal := hujson.Value{Value: hujson.Literal(n.JSON())}
		if n.unwritten {
			literal.BeforeExtra = hujson.Extra(leftEmpty)
		}
		return literal
	}
}
