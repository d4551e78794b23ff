package settings

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/afterboot/afterboot/internal/fact"
)

// Schema returns the JSON Schema of one section, built from the tags that the decoder reads.
//
// It describes settings as a person writes them. [Parse] also takes the forms that tools mangle
// them into, and applies the rules that span keys or sections.
func Schema() ([]byte, error) {
	definitions := definitions{}
	root := definitions.object(reflect.TypeFor[Settings]())
	root.Schema = "https://json-schema.org/draft/2020-12/schema"
	root.Title = "Afterboot settings"
	root.Description = "The public or the protected settings of the Afterboot VM extension."
	root.PatternProperties = map[string]*jsonschema.Schema{"^[xX]-": {Description: "Ignored. It is a place for YAML anchors."}}
	root.Defs = definitions
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

// definitions holds the schema of each struct, by the name of its type.
type definitions map[string]*jsonschema.Schema

func (d definitions) object(t reflect.Type) *jsonschema.Schema {
	object := &jsonschema.Schema{
		Type:                 "object",
		Properties:           map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for _, f := range fieldsOf(t) {
		property := orLocalFile(f.name, d.value(f.typ, f.limits))
		property.Description = f.description
		if f.protected && f.name == "secrets" {
			property.Description += " Protected settings only, unless all are in Key Vault."
		} else if f.protected {
			property.Description += " Protected settings only."
		}
		if f.fallback != "" {
			property.Default = json.RawMessage(f.fallback)
			if !json.Valid(property.Default) {
				property.Default, _ = json.Marshal(f.fallback) // a string always encodes
			}
		}
		if f.required {
			object.Required = append(object.Required, f.name)
		}
		object.Properties[f.name] = property
		object.PropertyOrder = append(object.PropertyOrder, f.name)
	}
	if t == reflect.TypeFor[Step]() {
		for _, kind := range kindKeys {
			object.OneOf = append(object.OneOf, &jsonschema.Schema{Required: []string{kind}})
		}
	}
	return object
}

func (d definitions) value(t reflect.Type, l limits) *jsonschema.Schema {
	switch {
	case t.Kind() == reflect.Pointer:
		return d.value(t.Elem(), l)
	case isScalar(t):
		return scalarSchema(t, l)
	case t.Kind() == reflect.Slice:
		return anyOf(&jsonschema.Schema{Type: "array", Items: d.value(t.Elem(), l)}, d.value(t.Elem(), l))
	case t == reflect.TypeFor[Condition]():
		return &jsonschema.Schema{Type: "object", PropertyNames: factNames(), AdditionalProperties: d.value(t.Elem(), l)}
	case t.Kind() == reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: d.value(t.Elem(), l)}
	}
	d[t.Name()] = d.object(t)
	reference := &jsonschema.Schema{Ref: "#/$defs/" + t.Name()}
	switch {
	case t == reflect.TypeFor[Step]():
		return anyOf(reference, d.value(reflect.TypeFor[Include](), l))
	case t == reflect.TypeFor[Secret]():
		return anyOf(scalarSchema(reflect.TypeFor[string](), l), reference)
	case t == reflect.TypeFor[WrittenFile]():
		return anyOf(scalarSchema(reflect.TypeFor[string](), l), reference, localFile())
	case hasShorthand(t):
		return anyOf(&jsonschema.Schema{Type: "string"}, reference)
	}
	return reference
}

func scalarSchema(t reflect.Type, l limits) *jsonschema.Schema {
	switch {
	case t == reflect.TypeFor[Duration]():
		return &jsonschema.Schema{Types: []string{"string", "number"}, Minimum: new(0.0), Examples: []any{"90s", "PT90S", 90}}
	case t == reflect.TypeFor[Script]():
		return &jsonschema.Schema{Type: "string", ContentEncoding: "base64", MaxLength: new(maxEncodedScript)}
	case l.isMode:
		return &jsonschema.Schema{Types: []string{"string", "integer"}, Examples: []any{"0644"}} // an editor reads YAML's 0644 as a number
	case l.enum != nil:
		schema := &jsonschema.Schema{Type: "string"}
		for _, value := range l.enum {
			schema.Enum = append(schema.Enum, value)
		}
		return schema
	case l.isCode:
		l.isCode = false
		return anyOf(scalarSchema(t, l), &jsonschema.Schema{Type: "string", Pattern: hexCode().String()})
	case l.ranged:
		return &jsonschema.Schema{Type: "integer", Minimum: new(float64(l.low)), Maximum: new(float64(l.high))}
	case reflect.Zero(t).CanInt():
		return &jsonschema.Schema{Type: "integer"}
	case t.Kind() == reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	}
	// Text is taken as it was typed, so `revision: 2` needs no quotes.
	return &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
}

// factNames lets an editor offer the facts, in their usual case.
func factNames() *jsonschema.Schema {
	fixed := &jsonschema.Schema{}
	for _, name := range fact.Fixed {
		fixed.Enum = append(fixed.Enum, string(name))
	}
	return anyOf(fixed, &jsonschema.Schema{Pattern: `^(tags\..+|steps\..+\..+)$`})
}

// orLocalFile widens the schema of a key that takes {file: PATH}.
func orLocalFile(key string, schema *jsonschema.Schema) *jsonschema.Schema {
	if !slices.Contains(localKeys, key) {
		return schema
	}
	return anyOf(schema, localFile())
}

func localFile() *jsonschema.Schema {
	return &jsonschema.Schema{
		Type: "object", Required: []string{"file"},
		Properties: map[string]*jsonschema.Schema{"file": {
			Type: "string", Description: "A path, relative to this file. `afterboot render` puts that file's text in its place.",
		}},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
}

func anyOf(schemas ...*jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: schemas}
}
