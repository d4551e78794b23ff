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
	// WindowsType is the type of the Windows package. Azure takes one zip and one system for a version of a type.
	WindowsType string
	// Arches has the GOARCH of each binary in the Linux package.
	Arches []string
}

// offer is one system's package, as the templates describe it.
type offer struct {
	Publisher, Type, Version, OS string
	// Architectures has Azure's names, as a JSON list.
	Architectures string
}

// Templates returns ARM templates by their file names: extension.json registers the publisher's type, once,
// and version.json publishes this version of it. Two more, which end in -windows.json, do that for WindowsType.
func (e Extension) Templates() (map[string][]byte, error) {
	architectures, err := e.architectures()
	err = errors.Join(checkName("publisher", e.Publisher), checkName("type", e.Type), checkName("Windows type", e.WindowsType), err)
	if err != nil {
		return nil, err
	}
	if strings.EqualFold(e.Type, e.WindowsType) {
		return nil, fmt.Errorf("the Windows type must differ from the type for Linux, %q", e.Type)
	}
	if !versionForm.MatchString(e.Version) {
		return nil, fmt.Errorf("%w, not %q", ErrUnpublishable, e.Version)
	}
	// The checks leave nothing that JSON or an ARM expression would need to have escaped.
	files := map[string][]byte{}
	for ending, offered := range map[string]offer{
		".json":         {e.Publisher, e.Type, e.Version, "Linux", architectures},
		"-windows.json": {e.Publisher, e.WindowsType, e.Version, "Windows", `["x64"]`},
	} {
		for _, t := range templates.Templates() {
			var text bytes.Buffer
			if err := t.Execute(&text, offered); err != nil {
				return nil, err
			}
			files[strings.TrimSuffix(t.Name(), ".json.tmpl")+ending] = text.Bytes()
		}
	}
	return files, nil
}

func checkName(what, name string) error {
	if !nameForm.MatchString(name) || len(name) > maxName {
		return fmt.Errorf("the %s must be 1 to %d letters, digits and hyphens, with dots between words, not %q", what, maxName, name)
	}
	return nil
}

// architectures returns Azure's names for e.Arches, as a JSON list.
func (e Extension) architectures() (string, error) {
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
