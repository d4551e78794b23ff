package settings

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/fact"
)

// WrittenFile is one file of a write step. It has Content, which may be empty, unless it has URI.
type WrittenFile struct {
	Content string `json:"content,omitempty" description:"The file's text. Facts and secrets in braces are filled in."`
	URI     string `json:"uri,omitempty" settings:"notEmpty" description:"An http or https URL to download the file from, as it is."`
	SHA256  string `json:"sha256,omitempty" settings:"notEmpty" description:"The hash that the download must have, in hexadecimal."`
	Mode    string `json:"mode,omitempty" settings:"notEmpty,mode" description:"Its permissions, in octal. The default is 0644, or 0600 if the content has a secret or is in the protected settings."`
	Owner   string `json:"owner,omitempty" settings:"notEmpty" description:"The user who owns it. The default is root."`
	Group   string `json:"group,omitempty" settings:"notEmpty" description:"Its group. The default is that of its owner."`
}

// Download returns the file at URI, for the one at this path.
func (w WrittenFile) Download(target string) File {
	return File{URI: w.URI, SHA256: w.SHA256, Name: path.Base(systemOf(target).slashed(target))}
}

// Downloads returns all files that the step fetches.
func (s Step) Downloads() []File {
	files := slices.Clip(s.Files)
	for _, target := range slices.Sorted(maps.Keys(s.Write)) {
		if written := s.Write[target]; written.URI != "" {
			files = append(files, written.Download(target))
		}
	}
	return files
}

func (w *WrittenFile) fromText(text string) error { //nolint:unparam // the signature is shorthand's
	w.Content = text
	return nil
}

// SecretNames returns the secrets that the content has in braces, sorted.
func (w WrittenFile) SecretNames() (names []string) {
	for _, mention := range fact.Mentions(w.Content) {
		if name, ok := secretIn(mention.Name); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// SecretNames returns the secrets that the step needs, sorted: those that it lists, and those in what it writes.
func (s Step) SecretNames() []string {
	names := slices.Clone(s.Secrets)
	for _, written := range s.Write {
		names = append(names, written.SecretNames()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// secretIn returns the NAME of {{ secrets.NAME }}.
func secretIn(mentioned fact.Name) (name string, ok bool) {
	group, name, _ := strings.Cut(string(mentioned), ".")
	return name, strings.EqualFold(group, "secrets")
}

func isSecret(mentioned fact.Name) bool {
	_, ok := secretIn(mentioned)
	return ok
}

// contents returns what the step writes, in the order of the paths.
func (s Step) contents() (texts []string) {
	for _, target := range slices.Sorted(maps.Keys(s.Write)) {
		texts = append(texts, s.Write[target].Content)
	}
	return texts
}
