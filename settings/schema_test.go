package settings_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/afterboot/afterboot/settings"
)

func loadSchema(t *testing.T) *jsonschema.Resolved {
	t.Helper()
	data, err := settings.Schema()
	var schema jsonschema.Schema
	if err == nil {
		err = json.Unmarshal(data, &schema)
	}
	if err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

// definition returns a struct's schema by name, or the top level for "".
func definition(schema *jsonschema.Resolved, name string) *jsonschema.Schema {
	if name == "" {
		return schema.Schema()
	}
	return schema.Schema().Defs[name]
}

func validate(t *testing.T, schema *jsonschema.Resolved, section string) error {
	t.Helper()
	canonical, err := settings.Sections{Public: []byte(section)}.JSON()
	var value any
	if err == nil {
		err = json.Unmarshal(canonical.Public, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return schema.Validate(value)
}

// objects are the structs of the settings, each with its name in the schema and its heading in the docs.
var objects = []struct {
	typ           reflect.Type
	name, heading string
}{
	{reflect.TypeFor[settings.Settings](), "", "Top-level keys"},
	{reflect.TypeFor[settings.Step](), "Step", "Step keys"},
	{reflect.TypeFor[settings.File](), "File", "File keys"},
	{reflect.TypeFor[settings.WrittenFile](), "WrittenFile", "Write keys"},
	{reflect.TypeFor[settings.Include](), "Include", "Include keys"},
	{reflect.TypeFor[settings.Secret](), "Secret", "Secret keys"},
	{reflect.TypeFor[settings.Identity](), "Identity", "Identity keys"},
	{reflect.TypeFor[settings.Image](), "Image", "Image keys"},
	{reflect.TypeFor[settings.Registry](), "Registry", "Registry keys"},
	{reflect.TypeFor[settings.Wait](), "Wait", "Wait keys"},
	{reflect.TypeFor[settings.Kubernetes](), "Kubernetes", "Kubernetes keys"},
	{reflect.TypeFor[settings.Rollout](), "Rollout", "Rollout keys"},
}

func TestTheSchemaDescribesEveryFieldAndNoOther(t *testing.T) {
	schema := loadSchema(t)
	if got := len(schema.Schema().Defs); got != len(objects)-1 {
		t.Errorf("the schema has %d definitions; list each in objects", got)
	}
	for _, object := range objects {
		inferred, err := jsonschema.ForType(object.typ, nil) // the library's own reading of the type
		if err != nil {
			t.Fatal(err)
		}
		properties := definition(schema, object.name).Properties
		if d := cmp.Diff(slices.Sorted(maps.Keys(inferred.Properties)), slices.Sorted(maps.Keys(properties))); d != "" {
			t.Errorf("%s: %s", object.typ, d)
		}
		for key, property := range properties {
			if !strings.HasSuffix(property.Description, ".") {
				t.Errorf("%s.%s has no description", object.typ, key)
			}
		}
	}
}

func TestTheSchemasEnumsAreTheGoConstants(t *testing.T) {
	properties := definition(loadSchema(t), "Step").Properties
	declared := map[string][]any{}
	for _, constant := range regexp.MustCompile(`(?m)^\t\w+ +(\w+) = "(\w+)"$`).FindAllStringSubmatch(readFile(t, "settings.go"), -1) {
		declared[constant[1]] = append(declared[constant[1]], constant[2])
	}
	for key, typeName := range map[string]string{"when": "When", "reboot": "Reboot", "onInterrupt": "OnInterrupt"} {
		if d := cmp.Diff(declared[typeName], properties[key].Enum); d != "" || declared[typeName] == nil {
			t.Errorf("%s: %s", key, d)
		}
	}
}

func TestWritingOutTheSchemasDefaultsChangesNothing(t *testing.T) {
	schema := loadSchema(t)
	defaults := func(name string) (keys string) {
		for key, property := range definition(schema, name).Properties {
			if property.Default != nil {
				keys += fmt.Sprintf("%q: %s,", key, property.Default)
			}
		}
		return keys
	}
	spelled := `{` + defaults("") + `"checkEvery": 60, "steps": [{` + defaults("Step") + `"name": "a", "run": "b"}]}`
	if d := diff(mustParse(t, step("")+"checkEvery: 60", ""), mustParse(t, spelled, "")); d != "" || !strings.Contains(spelled, "retryDelay") {
		t.Error(spelled, d)
	}
}

func TestTheSchemaAndTheDecoderAgree(t *testing.T) {
	schema := loadSchema(t)
	for section, want := range map[string]bool{
		full: true,
		step("revision: 2, waitFor: cloud-init, timeout: 1.5"):           true,
		step("if: {os.version: 22.10, tags.a: [b, true]}, undo: c"):      true,
		"steps: {name: a, write: {/a: b, /c: {content: '', mode: 644}}}": true,
		step("if: {os.flavor: a}"):                                       false,
		step("unless: true"):                                             false,
		"steps: {name: a, write: {/a: {text: b}}}":                       false,
		"script: bHM=":                     true,
		"steps: [{name: a}]":               false,
		command + "wait: {}":               false,
		command + "timestamp: 1.5":         false,
		command + "maxReboots: -1":         false,
		command + "deadline: -1":           false,
		step("pull: x"):                    false,
		step("when: always"):               false,
		step("successCodes: ['0x10']"):     true,
		step("successCodes: [4294967296]"): false,
		step("continueOnError: 1"):         false,
		step("env: {A: [b]}"):              false,
		step("files: [{name: a}]"):         false,
		"stepsFrom: [" + blob + "a, b]":    false,
	} {
		_, parsed := parse(section, fullProtected)
		if validated := validate(t, schema, section); (parsed == nil) != want || (validated == nil) != want {
			t.Errorf("%s\nParse: %v\nschema: %v", section, parsed, validated)
		}
	}
}

func TestTheSchemaKnowsWhatOnlyLocalFilesHave(t *testing.T) {
	const section = `{"x-a": [1], "steps": [{"include": "a", "env": {"A": 1}, "if": {"os.arch": "a"}},
		{"name": "a", "undo": {"file": "b"}, "write": {"/a": {"file": "c"}, "/b": {"content": {"file": "d"}}}}]}`
	var value any
	if err := errors.Join(json.Unmarshal([]byte(section), &value), loadSchema(t).Validate(&value)); err != nil {
		t.Error(err)
	}
	if validate(t, loadSchema(t), "steps: [{include: a, retries: 1}]") == nil {
		t.Error("an include takes a step's key")
	}
}

func TestTheDocsListEveryKeyWithItsDefault(t *testing.T) {
	schema, page := loadSchema(t), readFile(t, "../docs/settings.md")
	row := regexp.MustCompile("(?m)^\\| `(\\w+)` \\|(?: `(\\w+)`)? \\|")
	for _, object := range objects {
		_, table, _ := strings.Cut(page, "\n## "+object.heading+"\n")
		table, _, _ = strings.Cut(table, "\n## ")
		want, got := map[string]string{}, map[string]string{}
		for key, property := range definition(schema, object.name).Properties {
			want[key] = strings.Trim(string(property.Default), `"`)
		}
		for _, cells := range row.FindAllStringSubmatch(table, -1) {
			got[cells[1]] = cells[2]
		}
		if d := cmp.Diff(want, got); d != "" {
			t.Errorf("%s: %s", object.heading, d)
		}
	}
}
