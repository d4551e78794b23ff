//go:build integration

package deploy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// azureLimit is how long Azure waits for an extension.
const azureLimit = 90 * time.Minute

// module is a Terraform folder in a copy of examples/, with the real provider installed.
type module struct {
	t   *testing.T
	dir string
}

func newModule(t *testing.T, folder string) module {
	t.Helper()
	top := t.TempDir()
	bed.Must(t, os.CopyFS(filepath.Join(top, "examples"), os.DirFS(inCheckout(t, "examples"))))
	m := module{t, filepath.Join(top, folder)}
	m.tofu("init", "-backend=false", "-plugin-dir", filepath.Join(bed.Component(t, "opentofu"), "plugins")).must(t)
	return m
}

func (m module) tofu(command string, args ...string) outcome {
	m.t.Helper()
	program := filepath.Join(bed.Component(m.t, "opentofu"), "bin", "tofu")
	return run(m.t, nil, program, append([]string{"-chdir=" + m.dir, command, "-no-color"}, args...)...)
}

// setVariables gives the module its values from testdata/parameters.yaml, and returns those that are not sensitive.
func (m module) setVariables() (exposed []json.RawMessage) {
	m.t.Helper()
	files, err := filepath.Glob(filepath.Join(m.dir, "*.tf"))
	bed.Must(m.t, err)
	values := map[string]string{}
	for _, file := range files {
		for _, variable := range regexp.MustCompile(`(?ms)^variable "(\w+)" {(.*?)^}`).FindAllStringSubmatch(read(m.t, file), -1) {
			value := parameter(m.t, variable[1])
			if value == "" {
				continue
			}
			values[variable[1]] = value
			if !regexp.MustCompile(`sensitive += true`).MatchString(variable[2]) {
				exposed = append(exposed, json.RawMessage(encode(m.t, value)))
			}
		}
	}
	write(m.t, m.dir, "terraform.tfvars.json", encode(m.t, values))
	return exposed
}

type plannedResource struct {
	Address, Type string
	Change        struct {
		After struct {
			Publisher, Type, Settings, Scope string
			ProtectedSettings                string `json:"protected_settings"`
			Role                             string `json:"role_definition_name"`
			Timeouts                         struct{ Create, Update string }
		}
	}
}

// plan evaluates the module, with testdata/plan.tftest.hcl standing in for Azure.
func (m module) plan() []plannedResource {
	m.t.Helper()
	write(m.t, m.dir, "plan.tftest.hcl", read(m.t, "testdata/plan.tftest.hcl"))
	for line := range strings.Lines(m.tofu("test", "-json", "-verbose").must(m.t)) {
		var message struct {
			Plan struct {
				Resources []plannedResource `json:"resource_changes"`
			} `json:"test_plan"`
		}
		bed.Must(m.t, json.Unmarshal([]byte(line), &message))
		if len(message.Plan.Resources) > 0 {
			return message.Plan.Resources
		}
	}
	m.t.Fatal("the plan has no resources")
	return nil
}

func TestEveryTerraformModuleValidatesAndHasValidSettings(t *testing.T) {
	t.Parallel()
	var folders []string
	for _, path := range find(t, "examples", ".tf") {
		folders = append(folders, filepath.Dir(path))
	}
	slices.Sort(folders)
	v := newValidator(t)
	for _, folder := range slices.Compact(folders) {
		m := newModule(t, folder)
		m.tofu("fmt", "-check", "-diff").must(t)
		if output := m.tofu("validate").must(t); strings.Contains(output, "Warning") {
			t.Errorf("%s: %s", folder, output)
		}
		d := deployment{Exposed: m.setVariables()}
		for _, resource := range m.plan() {
			switch r := resource.Change.After; {
			case resource.Type == "azurerm_role_assignment":
				d.Grants = append(d.Grants, grant{r.Role, r.Scope})
			case strings.HasSuffix(resource.Type, "_extension"):
				d.Extensions = append(d.Extensions, extension{
					Publisher: r.Publisher, Type: r.Type, Settings: rawJSON(r.Settings), ProtectedSettings: rawJSON(r.ProtectedSettings),
				})
				for _, timeout := range []string{r.Timeouts.Create, r.Timeouts.Update} {
					if waited, _ := time.ParseDuration(timeout); waited < azureLimit {
						t.Errorf("%s: %s would stop waiting before Azure does: %+v", folder, resource.Address, r.Timeouts)
					}
				}
			}
		}
		v.checkDeployment(t, folder, d)
	}
}

func rawJSON(text string) json.RawMessage {
	if text == "" {
		return nil
	}
	return json.RawMessage(text)
}

func TestAMisspelledArgumentFailsInTerraform(t *testing.T) {
	t.Parallel()
	m := newModule(t, "examples/deploy/terraform")
	write(t, m.dir, "main.tf", strings.ReplaceAll(read(t, filepath.Join(m.dir, "main.tf")), "protected_settings", "protected_setings"))
	if o := m.tofu("validate"); o.err == nil || !strings.Contains(o.stderr, "protected_setings") {
		t.Errorf("got %+v", o)
	}
}
