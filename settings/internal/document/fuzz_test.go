package document_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/settings/internal/document"
)

var documents = []string{
	`{"a": [1.10, -0e1, true, null], "CANARY": {"b": "\u00e9\n\"[", "b": {}}}`,
	"// [\n[/* \" */ \"CANARY\",]",
	"a: &a {x: 1, y: , z: ~}\nb:\n  <<: *a\n  c: |\n    ! CANARY\n  d: ['no', 010, \"é\"]\n",
	"---\r\n- CANARY: !!str 1 # why\r\n- ? k\r\n  : >-\r\n    v\r\n",
}

func valueOf(t *testing.T, text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return value
}

// FuzzRead wants plain JSON to mean what it does to encoding/json, any tree to come back from its own JSON,
// and no error to quote the text.
func FuzzRead(f *testing.F) {
	mutate.Add(f, 1000, documents...)
	f.Fuzz(func(t *testing.T, text []byte) {
		node, err := read(string(text))
		plain := json.Valid(text) && utf8.Valid(text) && bytes.ContainsAny(bytes.TrimSpace(text)[:1], `{["`)
		if err != nil {
			if strings.Contains(err.Error(), "CANARY") || plain && !strings.Contains(err.Error(), "more than") {
				t.Fatalf("got %v", err)
			}
			return
		}
		canonical := node.JSON()
		if got := valueOf(t, canonical); plain && !reflect.DeepEqual(got, valueOf(t, text)) {
			t.Errorf("it was read as %s", canonical)
		}
		if again, err := read(string(canonical)); err != nil || !bytes.Equal(again.JSON(), canonical) {
			t.Errorf("%s is read again as %s, %v", canonical, again.JSON(), err)
		}
	})
}

func wrappings(text []byte) []string {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.HuffmanOnly)
	_, _ = w.Write(text)
	_ = w.Close()
	quoted, _ := json.Marshal(string(text))
	return []string{string(text), string(quoted), base64.StdEncoding.EncodeToString(text), base64.StdEncoding.EncodeToString(packed.Bytes())}
}

// FuzzUnwrap wants no error to quote the text, and a list or object that was found to come back from every wrapping.
func FuzzUnwrap(f *testing.F) {
	mutate.Add(f, 300, append(wrappings([]byte(documents[0])), `[{"a": "b"}]`)...)
	unwrap := func(text string) (document.Node, error) {
		return new(document.Reader).Unwrap(document.Node{Kind: document.String, Text: text})
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		node, err := unwrap(string(text))
		if err != nil && strings.Contains(err.Error(), "CANARY") {
			t.Errorf("got %v", err)
		}
		if err != nil || node.Kind != document.List && node.Kind != document.Object {
			return
		}
		for _, wrapped := range wrappings(node.JSON()) {
			if again, err := unwrap(wrapped); err != nil || !bytes.Equal(again.JSON(), node.JSON()) {
				t.Errorf("%s gives %s, %v; want %s", wrapped, again.JSON(), err, node.JSON())
			}
		}
	})
}
