package manifest

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.ParseFS(templateFiles, "templates/*"))

// ErrUnpublishable means that a package works, but that Azure has no way to name its version.
var ErrUnpublishable = errors.New("a published version is three or four numbers, such as 1.2.0")

var (
	nameForm    = regexp.MustCompile(`^[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*$`)
	versionForm = regexp.MustCompile(`^\d+(\.\d+){2,3}$`)

	// azureArchitectures has Azure's name for each GOARCH.
	azureArchitectures = map[string]string{"amd64": "x64", "arm64": "arm64"}
)

// maxName is how long Azure lets a publisher or a type be.
const maxName = 255

// Extension is one version of the extension, as a publisher registers it.
type Extension struct {
	Publisher, Type, Version string
	// Arches has the GOARCH of each binary in the package.
	Arches []string
}

// Templates returns two ARM templates by their file names: extension.json registers the publisher's
// type, once, and version.json publishes this version of it.
func (e Extension) Templates() (map[string][]byte, error) {
	_, err := e.Architectures()
	if err := errors.Join(checkName("publisher", e.Publisher), checkName("type", e.Type), err); err != nil {
		return nil, err
	}
	if !versionForm.MatchString(e.Version) {
		return nil, fmt.Errorf("%w, not %q", ErrUnpublishable, e.Version)
	}
	// The checks leave nothing that JSON or an ARM expression would need to have escaped.
	files := map[string][]byte{}
	for _, t := range templates.Templates() {
		var text bytes.Buffer
		if err := t.Execute(&text, e); err != nil {
			return nil, err
		}
		files[strings.TrimSuffix(t.Name(), ".tmpl")] = text.Bytes()
	}
	return files, nil
}

func checkName(what, name string) error {
	if !nameForm.MatchString(name) || len(name) > maxName {
		return fmt.Errorf("the %s must be 1 to %d letters, digits and hyphens, with dots between words, not %q", what, maxName, name)
	}
	return nil
}

// Architectures returns Azure's names for e.Arches, as a JSON list.
func (e Extension) Architectures() (string, error) {
	if len(e.Arches) == 0 {
		return "", errors.New("the package needs at least one architecture")
	}
	var names []string
	for _, arch := range slices.Compact(slices.Sorted(slices.Values(e.Arches))) {
		name, known := azureArchitectures[arch]
		if !known {
			return "", fmt.Errorf("an architecture must be amd64 or arm64, not %q", arch)
		}
		names = append(names, name)
	}
	list, err := json.Marshal(names)
	return string(list), err
}
