package settings

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/settings/internal/document"
)

// A format says which tool is to carry rendered settings.
const (
	// FormatJSON is for whatever passes JSON on as it is: the Azure CLI, Terraform, Bicep.
	FormatJSON = "json"
	// formatARM is for the text of an ARM template, where a string in brackets is an expression.
	formatARM = "arm"
	// formatStrings is for Cluster API, where each top-level value is a string.
	formatStrings = "strings"
	// formatApplication is for a VM Application, which has one file for both sections, and encrypts nothing.
	formatApplication = "application"
)

// Formats lists them all.
func Formats() []string { return []string{FormatJSON, formatARM, formatStrings, formatApplication} }

// RenderOptions are for [Render]. The zero value gives [FormatJSON] and pins nothing.
type RenderOptions struct {
	Format string
	// Blobs holds a copy of each file under its URL's path. If it is set, each file gets its sha256.
	Blobs fs.FS
	// Container, if it is set as well, is the URL of storage whose files move to sha256/HASH/NAME, so that no upload
	// replaces what older settings pin. A file keeps its name and its content, so the move makes no step run again.
	Container string
	// Upload takes each file that has moved, by its path in the container.
	Upload func(path string, content io.Reader) error
	// NoSecrets refuses settings that are [Confidential], for output that nothing will encrypt.
	NoSecrets bool
}

// Rendered is settings that are ready to deploy.
type Rendered struct {
	// Sections are indented JSON, with the keys in their order. An empty one is {}.
	Sections
	// Warnings never quote a protected value.
	Warnings []string
}

// Render turns settings into JSON that keeps its meaning on the way to a VM, and checks the result
// as the VM will. The public section may be a list for stepsFrom instead.
// The same input gives the same bytes. Its error is [Problems].
func Render(sections Sections, options RenderOptions) (Rendered, error) {
	exposures, signatures := sections.exposures()
	if len(exposures) > 0 {
		return Rendered{}, exposures // alone, since another problem could quote the public text
	}
	parse, isList := Parse, sections.IsList()
	if isList && cmp.Or(options.Format, FormatJSON) != FormatJSON {
		return Rendered{}, Problems{{Message: "this is a list for stepsFrom, which is a file of its own and has no format but json"}}
	} else if isList {
		protected := sections.Protected // without one, the names of secrets are not judged
		parse = func(s Sections) (*Settings, error) {
			return ParseList(Sections{Public: s.Public, Protected: protected, OS: s.OS})
		}
	}
	pins := copies{RenderOptions: options, isSigned: sections.areSigned()}
	if options.Blobs != nil {
		sections.Public = rewriteSection(newSection(publicSection, &pins.problems), sections.Public, pins.pinEntry)
		sections.Protected = rewriteSection(newSection(protectedSection, &pins.problems), sections.Protected, pins.pinEntry)
	}
	parsed, err := parse(sections)
	if err == nil && pins.list != nil {
		pins.verifyList(parsed)
		parsed.Steps, err = parsed.ParseSteps(pins.list)
	}
	if err != nil || len(pins.problems) > 0 {
		return Rendered{}, pins.problems.withError(err)
	}
	if err := parsed.CheckNew(parsed.Steps); err != nil {
		return Rendered{}, err
	}

	public, protected := portable(sections.Public), portable(sections.Protected)
	written := func() Sections {
		return Sections{Public: indented(public), Protected: indented(protected), OS: sections.OS}
	}
	if options.NoSecrets || options.Format == formatApplication {
		if err := parsed.refuseSecrets(written()); err != nil {
			return Rendered{}, err
		}
	}
	warnings := slices.Concat(parsed.Warnings(parsed.Steps), pins.warnings, signatures)
	if options.Blobs != nil && len(parsed.FileURIs) > 0 {
		warnings = append(warnings, "fileUris has no place for a sha256, so those files are not pinned; a step's files can be")
	}
	if options.Format == formatApplication {
		warnings = append(warnings, parsed.ApplicationWarnings(parsed.Steps)...)
		public = object(slices.Concat(public.Members, protected.Members)...)
		protected = object()
	}
	if options.Format == formatStrings {
		public, protected = flatten(public), flatten(protected)
	}
	// Space and base64 count towards the limits.
	if _, err := parse(written()); err != nil {
		return Rendered{}, err
	}
	if options.Format == formatARM {
		public, protected = escapeExpressions(public), escapeExpressions(protected)
	}
	for _, upload := range pins.uploads {
		upload()
	}
	return Rendered{Sections: written(), Warnings: warnings}, pins.problems.orNil()
}

// portable returns a section without what tools are known to change: they pass each number
// through a float, which would make 1.1 of 1.10, and keep only the last of two equal keys, be it null.
func portable(data []byte) document.Node {
	s := newSection("", new(Problems))
	node, _ := s.reader.Read(data) // Parse says what is wrong with it
	node = s.walk(node, func(_ place, n document.Node, t reflect.Type) document.Node {
		n.Members = slices.DeleteFunc(n.Members, isAbsent)
		return quotedIfNeeded(n, t)
	})
	if node.Kind == document.List {
		return node
	}
	return object(withoutAsides(node).Members...)
}

// quotedIfNeeded makes text of a scalar, unless it can stay a JSON boolean or number.
func quotedIfNeeded(n document.Node, t reflect.Type) document.Node {
	const exactDigits = 15 // in a float64
	_, err := strconv.ParseFloat(n.Text, 64)
	isExact := err == nil && len(n.Text) <= exactDigits && !strings.ContainsAny(n.Text, "eE")
	if !n.IsScalar() || t.Kind() == reflect.Bool || (reflect.Zero(t).CanInt() && isExact) {
		return n
	}
	return textNode(n.Text)
}

// flatten puts lists and objects in base64 rather than plain JSON, so that the $ of a script is safe
// from the variables of a cluster template.
func flatten(section document.Node) document.Node {
	for i, member := range section.Members {
		text := member.Value.Text
		if !member.Value.IsScalar() {
			text = base64.StdEncoding.EncodeToString(member.Value.OrderedJSON())
		}
		section.Members[i].Value = textNode(text)
	}
	return section
}

// escapeExpressions doubles the first bracket of each string that Resource Manager would evaluate.
func escapeExpressions(n document.Node) document.Node {
	escape := func(text string) string {
		if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
			return "[" + text
		}
		return text
	}
	n.Text = escape(n.Text)
	for i, item := range n.Items {
		n.Items[i] = escapeExpressions(item)
	}
	for i, member := range n.Members {
		n.Members[i] = document.Member{Key: escape(member.Key), Value: escapeExpressions(member.Value)}
	}
	return n
}

func indented(n document.Node) []byte {
	var out bytes.Buffer
	_ = json.Indent(&out, n.OrderedJSON(), "", "  ") // it is valid JSON
	return append(out.Bytes(), '\n')
}
