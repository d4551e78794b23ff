package settings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"
)

// field is a key, as the tags of a struct's field describe it.
type field struct {
	name        string
	index       []int
	typ         reflect.Type
	description string
	required    bool
	protected   bool
	notEmpty    bool   // in YAML it needs a value, since its absence drops a safeguard or a request
	fallback    string // the default, as it would be written
	limits
}

// limits narrows a scalar, or a list or map and each of its scalars.
type limits struct {
	enum      []string
	isMode    bool // a file's permissions
	isCode    bool // an exit code, which may be in hexadecimal
	ranged    bool
	low, high int64
	most      int // entries; 0 leaves it to the section
}

// knownFields saves reading the same tags again for each of a thousand steps.
var knownFields sync.Map // reflect.Type to []field

// fieldsOf returns the keys of a struct. A malformed tag is a bug in the program, and panics.
func fieldsOf(t reflect.Type) []field {
	if fields, ok := knownFields.Load(t); ok {
		return fields.([]field)
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		options := strings.Split(f.Tag.Get("settings"), ",")
		if !f.IsExported() || f.Anonymous || name == "-" || options[0] == "-" {
			continue
		}
		fields = append(fields, field{
			name:        cmp.Or(name, f.Name),
			index:       f.Index,
			typ:         f.Type,
			description: f.Tag.Get("description"),
			required:    slices.Contains(options, "required"),
			protected:   slices.Contains(options, "protected"),
			notEmpty:    slices.Contains(options, "notEmpty"),
			fallback:    f.Tag.Get("default"),
			limits:      limitsOf(f),
		})
	}
	knownFields.Store(t, fields)
	return fields
}

func limitsOf(f reflect.StructField) limits {
	options := strings.Split(f.Tag.Get("settings"), ",")
	l := limits{isMode: slices.Contains(options, "mode"), isCode: slices.Contains(options, "exitCode")}
	if values, ok := f.Tag.Lookup("enum"); ok {
		l.enum = strings.Split(values, ",")
	}
	if bounds, ok := f.Tag.Lookup("range"); ok {
		l.ranged = true
		if _, err := fmt.Sscanf(bounds, "%d,%d", &l.low, &l.high); err != nil {
			panic("settings: field " + f.Name + " has the malformed range " + strconv.Quote(bounds))
		}
	}
	if most, ok := f.Tag.Lookup("most"); ok {
		if _, err := fmt.Sscan(most, &l.most); err != nil {
			panic("settings: field " + f.Name + " has the malformed limit " + strconv.Quote(most))
		}
	}
	return l
}

// indexOfField finds a key in any case, or returns -1.
func indexOfField(fields []field, key string) int {
	return slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, key) })
}

// oneOf returns "a, b or c".
func oneOf(words []string) string { return english.WordSeries(words, "or") }
