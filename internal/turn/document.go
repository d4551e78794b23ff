package turn

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/afterboot/afterboot/internal/text"
)

const (
	format = 1
	// maxDocument is what a ConfigMap can hold. No more is read.
	maxDocument = 1 << 20
	// fullAt is the size from which a document takes no more holders. The rest is room for those in it to change.
	fullAt  = 768 << 10
	maxName = 253
)

// document is what a store holds.
type document struct {
	// Format is also the mark by which the document is known.
	Format int `json:"afterbootTurns"`
	// Writes makes each write differ from the last, so that it changes the store's version.
	Writes  int64   `json:"writes"`
	Holders Holders `json:"holders"`
}

// decode takes nothing, as an editor may have saved it, for no holders. Its error goes after "it".
func decode(content []byte) (document, error) {
	if len(content) > maxDocument {
		return document{}, errors.New("is larger than 1 MiB")
	}
	content, err := text.ToUTF8(content)
	if err == nil && len(bytes.TrimSpace(content)) == 0 {
		return document{Format: format}, nil
	}
	var doc document
	if err == nil {
		err = json.Unmarshal(content, &doc)
	}
	switch {
	case doc.Format > format:
		return document{}, fmt.Errorf("has format %d, which only a newer Afterboot reads", doc.Format)
	case doc.Format != format:
		return document{}, errors.New("is not Afterboot's list of turns")
	case err != nil || !doc.Holders.areWhole():
		return document{}, errors.New("is a damaged list of turns")
	}
	return doc, nil
}

// areWhole reports whether each entry has what the rules need, and is fit to show.
func (all Holders) areWhole() bool {
	seen := map[owner]bool{}
	for _, h := range all {
		complete := h.ID != "" && h.Change.Steps != "" && isDate(h.Heard) && isDate(h.Since)
		showable := isPlain(h.ID) && isPlain(h.Name) && isPlain(string(h.List)) && isPlain(h.Change.Steps)
		isRepeated := seen[h.owner()] && !h.MovedOn
		if !complete || !showable || isRepeated {
			return false
		}
		seen[h.owner()] = seen[h.owner()] || !h.MovedOn
	}
	return true
}

// isDate reports whether a time was given and can be written again. JSON's reader takes more than its writer.
func isDate(t time.Time) bool {
	_, err := t.MarshalText()
	return err == nil && !t.IsZero()
}

func isPlain(name string) bool { return name == plain(name) }

// plain makes a name fit for a status or a terminal.
func plain(name string) string {
	printable := func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}
	return text.Head(strings.Map(printable, name), maxName)
}

// next returns the text that follows a document, with these holders.
func (d document) next(holders Holders) []byte {
	following := document{Format: format, Writes: d.Writes + 1, Holders: append(Holders{}, holders...)}
	encoded, _ := json.Marshal(following) // see isDate
	return append(encoded, '\n')
}
