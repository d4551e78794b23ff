//go:build integration

package deploy

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/settings"
)

// sections is the two halves of some settings, in JSON or YAML.
type sections struct{ public, protected string }

// validator judges settings by the packaged binary and by the schema that it prints.
type validator struct {
	binary string
	schema *jsonschema.Resolved
	system settings.OS
}

// forName returns the validator for what has this path, heading or type. All that is for Windows says so there.
func (v validator) forName(name string) validator {
	if strings.Contains(strings.ToLower(name), "windows") {
		v.system = settings.Windows
	}
	return v
}

func newValidator(t *testing.T) validator {
	t.Helper()
	binary := packaged(t)
	var schema jsonschema.Schema
	bed.Must(t, json.Unmarshal([]byte(run(t, nil, binary, "schema").must(t)), &schema))
	resolved, err := schema.Resolve(nil)
	bed.Must(t, err)
	return validator{binary, resolved, settings.Linux}
}

// check returns what either of the two has against the settings.
func (v validator) check(t *testing.T, s sections) error {
	t.Helper()
	return errors.Join(v.byCommand(t, s), v.bySchema(s.public), v.bySchema(s.protected))
}

func (v validator) byCommand(t *testing.T, s sections) error {
	t.Helper()
	dir := t.TempDir()
	return v.byCommandOnFiles(t, write(t, dir, "public", s.public), write(t, dir, "protected", s.protected))
}

func (v validator) byCommandOnFiles(t *testing.T, public, protected string) error {
	t.Helper()
	if o := run(t, nil, v.binary, "validate", public, "--protected", protected, "--os", string(v.system)); o.err != nil {
		return fmt.Errorf("afterboot validate: %w: %s", o.err, o.stderr)
	}
	return nil
}

func (v validator) bySchema(section string) error {
	value, err := decode(section)
	if err == nil && value != nil {
		err = v.schema.Validate(value)
	}
	if err != nil {
		return fmt.Errorf("the schema: %w", err)
	}
	return nil
}

// decode reads JSON or YAML as Afterboot does. An empty section is nil.
func decode(section string) (any, error) {
	canonical, err := settings.Sections{Public: []byte(section)}.JSON()
	if err != nil || canonical.Public == nil {
		return nil, err
	}
	var value any
	err = json.Unmarshal(canonical.Public, &value)
	return value, err
}

func encode(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	bed.Must(t, err)
	return string(text)
}

// extension is a VM extension as a template would send it to Azure.
type extension struct {
	Name, Publisher, Type       string
	ProvisionAfterExtensions    json.RawMessage // an expression, until it is evaluated
	Settings, ProtectedSettings json.RawMessage
}

// grant is a role, by its name or by its id, on a scope.
type grant struct{ Role, Scope string }

// deployment is what matters here of an evaluated template.
type deployment struct {
	Extensions []extension
	Grants     []grant
	// ProtectedParameters are a Run Command's.
	ProtectedParameters json.RawMessage `json:",omitempty"`
	// Exposed has the values of the parameters that are not marked as secret.
	Exposed []json.RawMessage
}

const (
	readerName    = "Storage Blob Data Reader"
	readerID      = "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1"
	contributorID = "ba92f5b4-2d11-453d-a403-e96b0029c9fe"
	hooksScope    = "Microsoft.Storage/storageAccounts/acct/blobServices/default/containers/hooks"
)

// checkDeployment validates the settings of every Afterboot and Custom Script extension in a
// template, and holds one in examples/deploy or examples/carrier to what the manual says of them all.
func (v validator) checkDeployment(t *testing.T, path string, d deployment) {
	t.Helper()
	secret := parameter(t, "enrolToken")
	var afterboot []extension
	for _, e := range d.Extensions {
		switch e.Type {
		case "Afterboot", "AfterbootWindows":
			afterboot = append(afterboot, e)
		case "CustomScript":
		default:
			continue
		}
		if err := v.forName(e.Type).check(t, sections{string(e.Settings), string(e.ProtectedSettings)}); err != nil {
			t.Errorf("%s: %s: %v", path, e.Type, err)
		}
		d.Exposed = append(d.Exposed, e.Settings)
	}
	if exposed := encode(t, d.Exposed); strings.Contains(exposed, secret) {
		t.Errorf("%s: the secret is in the public settings, or in a parameter that is not secure: %s", path, exposed)
	}
	switch {
	case path == "examples/carrier/run-command-windows.bicep":
		if given := string(d.ProtectedParameters); given != "" && given != "null" {
			t.Errorf("%s: Run Command would put these on a command line: %s", path, given)
		}
	case strings.HasPrefix(path, "examples/carrier/"):
		var given []struct {
			Name  string
			Value []byte
		}
		bed.Must(t, json.Unmarshal(d.ProtectedParameters, &given))
		if len(given) != 1 || given[0].Name != "PROTECTED" || string(given[0].Value) != parameter(t, "protectedText") {
			t.Errorf("%s: want the protected settings in PROTECTED, in base64, got %s", path, d.ProtectedParameters)
		}
	case strings.HasPrefix(path, "examples/rollout/"):
		if g := d.Grants; len(g) != 1 || !strings.HasSuffix(g[0].Scope, "/containers/turns") || !strings.HasSuffix(g[0].Role, contributorID) {
			t.Errorf("%s: want only Storage Blob Data Contributor on the container of the turns, got %+v", path, g)
		}
		return
	case !strings.HasPrefix(path, "examples/deploy/"):
		return
	case len(afterboot) != 1 || afterboot[0].Publisher != parameter(t, "publisher") || !strings.Contains(string(afterboot[0].ProtectedSettings), secret):
		t.Errorf("%s: want one Afterboot, with the given publisher and secret, got %s", path, encode(t, afterboot))
	}
	if err := checkAfterbootIsLast(d.Extensions); err != nil {
		t.Errorf("%s: %v", path, err)
	}
	if g := d.Grants; len(g) != 1 || !strings.HasSuffix(g[0].Scope, hooksScope) || (g[0].Role != readerName && !strings.HasSuffix(g[0].Role, readerID)) {
		t.Errorf("%s: want only %s on the container, got %+v", path, readerName, g)
	}
}
