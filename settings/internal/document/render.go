package document

import (
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// leftEmpty is the comment that stands before a null for which YAML had nothing at all.
const leftEmpty = "/* left empty */"

// JSON returns the node with sorted keys and no space. Reading that gives the same values back.
func (n Node) JSON() []byte { return encoder{sortsKeys: true}.append(nil, n) }

// OrderedJSON is [Node.JSON] with the keys in the order in which they were written.
func (n Node) OrderedJSON() []byte { return encoder{}.append(nil, n) }

// Source returns JSON that a [Reader] reads as this very node. Comments keep what [Node.IsLeftEmpty] tells.
func (n Node) Source() []byte { return encoder{marksEmpty: true}.append(nil, n) }

type encoder struct{ sortsKeys, marksEmpty bool }

func (e encoder) append(out []byte, n Node) []byte {
	switch n.Kind {
	case Null:
		if e.marksEmpty && n.unwritten {
			out = append(out, leftEmpty...)
		}
		return append(out, "null"...)
	case String:
		return append(out, hujson.String(n.Text)...)
	case List:
		out = append(out, '[')
		for i, item := range n.Items {
			if i > 0 {
				out = append(out, ',')
			}
			out = e.append(out, item)
		}
		return append(out, ']')
	case Object:
		members := slices.Clone(n.Members)
		if e.sortsKeys {
			slices.SortStableFunc(members, func(a, b Member) int { return strings.Compare(a.Key, b.Key) })
		}
		out = append(out, '{')
		for i, member := range members {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(append(out, hujson.String(member.Key)...), ':')
			out = e.append(out, member.Value)
		}
		return append(out, '}')
	default:
		return append(out, n.Text...)
	}
}
