package settings

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/settings/internal/document"
)

// scriptKeys may be written as {file: PATH}, which stands for the script in a file beside the settings.
var scriptKeys = []string{"run", "verify", "check", "script"}

var (
	scriptPath   = lazy.Compile(`^(steps\[\d+\]\.(run|verify|check)|script)$`)
	absolutePath = lazy.Compile(`^(/|~|[A-Za-z]:)`) // on any system, so that settings are judged alike on all
)

// unreadScript stands in for a script that has a problem. It passes for any of the keys, so that Parse does not report it again.
const unreadScript = "dHJ1ZQ=="

// namesLocalScript reports whether n is meant as {file: PATH}, in a place that takes it.
func (p place) namesLocalScript(n document.Node) bool {
	return n.Index("file") >= 0 && p.section.name != "" && scriptPath.MatchString(p.path)
}

// rejectLocalScript is for settings that did not come through [ReadFiles], as a VM's do not.
func (p place) rejectLocalScript() {
	if p.section.name == stepsFromSection {
		p.reject("names a local file, which a stepsFrom list cannot; list the script under files, or move the steps into the settings and use `afterboot render`")
		return
	}
	p.reject("names a local file, which the VM does not have; deploy the JSON that `afterboot render` makes of these settings")
}

// orLocalScript widens the schema of a key that takes {file: PATH}.
func orLocalScript(key string, schema *jsonschema.Schema) *jsonschema.Schema {
	if !slices.Contains(scriptKeys, key) {
		return schema
	}
	return anyOf(schema, &jsonschema.Schema{
		Type: "object", Required: []string{"file"},
		Properties: map[string]*jsonschema.Schema{"file": {
			Type: "string", Description: "A script's path, relative to this file. `afterboot render` puts the script in its place.",
		}},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	})
}

// inlineScripts puts in the scripts that a section names, relative to dir. One that names none keeps its bytes.
func inlineScripts(s *section, data []byte, dir string) []byte {
	found, total := false, 0
	inlined := rewriteSection(s, data, func(at place, n document.Node, t reflect.Type) document.Node {
		if !at.namesLocalScript(n) {
			return n
		}
		found = true
		if total > document.MaxSize {
			return textNode(unreadScript)
		}
		script, err := at.readScript(n, dir, t == reflect.TypeFor[Script]())
		if total += len(script); total > document.MaxSize {
			err = fmt.Errorf("takes the section's scripts past %d MiB; upload them, and list them under files", document.MaxSize>>20)
		}
		if err != nil {
			at.fail("%v", err)
			return textNode(unreadScript)
		}
		return textNode(script)
	})
	if !found {
		return data
	}
	return inlined
}

// readScript returns the value that {file: PATH} stands for.
func (p place) readScript(n document.Node, dir string, encoded bool) (string, error) {
	name := n.Members[0].Value.Text
	switch {
	case len(n.Members) > 1:
		return "", errors.New("takes no other key beside file; give the script its arguments in env")
	case strings.TrimSpace(name) == "":
		return "", errors.New("must give the script's path, as in {file: scripts/install.sh}")
	case absolutePath.MatchString(name):
		return "", errors.New("must name a file relative to the settings file; to run one that is on the VM already, write its path as the command")
	case strings.Contains(name, `\`):
		return "", errors.New("must have forward slashes in its path, which work on every system")
	}
	path := dir + string(filepath.Separator) + filepath.FromSlash(name) // Join would undo ".." without regard to links
	shown := p.show(strings.TrimPrefix(filepath.ToSlash(path), "./"), "its file")
	data, err := readRegular(path)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", shown, withoutPath(err))
	}
	script := text.Unix(data)
	switch {
	case len(bytes.TrimSpace(script)) == 0:
		return "", fmt.Errorf("%s is empty", shown)
	case encoded && base64.StdEncoding.EncodedLen(len(data)) > maxEncodedScript:
		return "", fmt.Errorf("%s is too long for script; download it with fileUris", shown)
	case encoded: // the VM converts it, unless skipDos2Unix says not to
		return base64.StdEncoding.EncodeToString(data), nil
	case bytes.IndexByte(script, 0) >= 0:
		return "", fmt.Errorf("%s is not text in UTF-8: it has NUL bytes. If it is UTF-16 without a byte order mark, save it as UTF-8; "+
			"otherwise upload it, and list it under files", shown)
	case !utf8.Valid(script):
		return "", fmt.Errorf("%s is not text in UTF-8; upload it, and list it under files", shown)
	}
	return string(script), nil
}

func readRegular(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > document.MaxSize:
		return nil, fmt.Errorf("it is larger than %d MiB; upload it, and list it under files", document.MaxSize>>20)
	}
	return os.ReadFile(path)
}
