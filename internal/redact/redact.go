// Package redact takes secrets and SAS signatures out of text, whole or as it streams.
package redact

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/afterboot/afterboot/internal/lazy"
)

// Mark stands where something was taken out.
const Mark = "[redacted]"

// MinPart is the length from which a piece of a secret is itself treated as one.
// Shorter pieces are too likely to be ordinary words.
const MinPart = 8

// Redactor knows a set of secrets. The zero value knows none, and still takes out SAS signatures.
type Redactor struct {
	secrets []string
	names   []string
	// Each set of needles is built when it is first used, and then shared by all copies.
	all, unmistakable func() *needles
	extended          *atomic.Pointer[Redactor] // what With last returned
}

// New returns a Redactor for these secrets, however a program escapes or encodes them.
func New(secrets ...string) Redactor { return build(slices.Clone(secrets), nil) }

// With returns a Redactor that knows these secrets too. Asked for the same ones again, it builds nothing new.
func (r Redactor) With(secrets ...string) Redactor {
	if r.extended == nil {
		return New(secrets...)
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.secrets, secrets))))
	if last := r.extended.Load(); last != nil && slices.Equal(last.secrets, all) {
		return *last
	}
	next := build(all, r.names)
	r.extended.Store(&next)
	return next
}

// Sparing returns a Redactor whose OwnWords leaves these names whole.
func (r Redactor) Sparing(names ...string) Redactor {
	return build(r.secrets, slices.Concat(r.names, names))
}

func build(secrets, names []string) Redactor {
	allForms := func() (all []string) {
		for _, secret := range secrets {
			all = append(all, forms(secret)...)
		}
		return all
	}
	nameList := strings.Join(names, "\n")
	isOrdinary := func(form string) bool {
		return len(form) < MinPart || plainWord.MatchString(form) || strings.Contains(nameList, form)
	}
	return Redactor{
		secrets:      secrets,
		names:        names,
		all:          sync.OnceValue(func() *needles { return newNeedles(allForms()) }),
		unmistakable: sync.OnceValue(func() *needles { return newNeedles(slices.DeleteFunc(allForms(), isOrdinary)) }),
		extended:     new(atomic.Pointer[Redactor]),
	}
}

var plainWord = lazy.Compile(`^[A-Za-z][a-z]{0,13}$`)

// HasSignature reports whether text holds what looks like a SAS signature.
func HasSignature(text string) bool { return Redactor{}.String(text) != text }

// String returns text without its secrets.
func (r Redactor) String(text string) string {
	var clean strings.Builder
	w := r.Writer(&clean)
	_, _ = w.Write([]byte(text)) // a Builder never fails
	_ = w.Close()
	return clean.String()
}

// Quote is String for a text that may have been redacted before, and keeps the marks that it has.
func (r Redactor) Quote(text string) string {
	between := strings.Split(text, Mark)
	for i, part := range between {
		between[i] = r.String(part)
	}
	return strings.Join(between, Mark)
}

// OwnWords is String for a text that Afterboot wrote. A secret such as "1", "the" or a step's name is there
// only by chance: hiding it would garble the text, and tell the secret. Any other secret is still taken out.
func (r Redactor) OwnWords(text string) string { return Redactor{all: r.unmistakable}.String(text) }
