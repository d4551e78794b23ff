//go:build integration

package deploy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// Only Azure deploys a template, but Bicep has its expression engine, and uses it on a variable
// that a parameter file imports. So evaluate rewrites the templates into the variables of one.

const templateSchema = "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#"

type armTemplate struct {
	Parameters map[string]struct {
		Type         string
		DefaultValue any
	}
	Variables map[string]any
	Resources json.RawMessage
}

type armResource struct {
	Type, Name, Scope string
	Resources         json.RawMessage
	Properties        struct {
		extension
		RoleDefinitionID string
		// A Run Command has this, and Parameters.
		ProtectedParameters   json.RawMessage
		VirtualMachineProfile struct {
			ExtensionProfile struct {
				Extensions []struct {
					Name       string
					Properties extension
				}
			}
		}
		// A module has these.
		Template   *armTemplate
		Parameters json.RawMessage
	}
}

// resourcesIn reads a list of resources, or an object that has them by their symbolic names.
func resourcesIn(t *testing.T, raw json.RawMessage) (resources []armResource) {
	t.Helper()
	var named map[string]armResource
	switch {
	case bytes.HasPrefix(raw, []byte("[")):
		bed.Must(t, json.Unmarshal(raw, &resources))
	case raw != nil:
		bed.Must(t, json.Unmarshal(raw, &named))
	}
	return slices.AppendSeq(resources, maps.Values(named))
}

// azure has the results of the functions that need a subscription.
var azure = map[string]any{
	"environment":   map[string]any{"suffixes": map[string]string{"storage": "core.windows.net"}},
	"resourceGroup": map[string]string{"location": "eastus"},
	"resourceId":    "id",
	"reference": map[string]any{
		"clientId": "11111111-1111-1111-1111-111111111111",
		"identity": map[string]string{"principalId": "22222222-2222-2222-2222-222222222222"},
	},
}

var (
	lookup        = regexp.MustCompile(`\b(parameters|variables)\('`)
	plainFunction = regexp.MustCompile(`\b(environment|resourceGroup)\(\)`)
	function      = regexp.MustCompile(`\b(reference|resourceId)\(`)
)

// flattener gathers the parameters and variables of many templates, each under a prefix of its own.
type flattener struct {
	t         *testing.T
	variables map[string]any
	templates int
}

// rewrite returns value with its expressions made to read the gathered variables.
func rewrite[T any](t *testing.T, prefix string, value T) (rewritten T) {
	text := lookup.ReplaceAllString(encode(t, value), "variables('"+prefix+"_${1}_")
	text = plainFunction.ReplaceAllString(text, "variables('azure').$1")
	text = function.ReplaceAllString(text, "coalesce(variables('azure').$1, ") // which ignores the arguments
	text = strings.ReplaceAll(text, "subscriptionResourceId(", "concat(")
	bed.Must(t, json.Unmarshal([]byte(text), &rewritten))
	return rewritten
}

// add gathers a template that is deployed with the given parameters, and notes its resources in d.
func (f *flattener) add(template armTemplate, given map[string]any, d *deployment) {
	f.templates++
	prefix := fmt.Sprint("t", f.templates)
	for name, value := range template.Variables {
		f.variables[prefix+"_variables_"+name] = rewrite(f.t, prefix, value)
	}
	for name, p := range template.Parameters {
		value := given[name]
		if value == nil {
			value = rewrite(f.t, prefix, p.DefaultValue)
		}
		if value == nil {
			f.t.Errorf("testdata/parameters.yaml lacks %s", name)
		}
		f.variables[prefix+"_parameters_"+name] = value
		if !strings.HasPrefix(strings.ToLower(p.Type), "secure") {
			d.Exposed = append(d.Exposed, json.RawMessage(encode(f.t, value)))
		}
	}
	f.addResources(prefix, template.Resources, d)
}

func (f *flattener) addResources(prefix string, raw json.RawMessage, d *deployment) {
	for _, r := range resourcesIn(f.t, raw) {
		switch p := r.Properties; {
		case p.Template != nil:
			var arguments map[string]struct{ Value any }
			if p.Parameters != nil {
				bed.Must(f.t, json.Unmarshal(p.Parameters, &arguments))
			}
			given := map[string]any{}
			for name, argument := range arguments {
				given[name] = rewrite(f.t, prefix, argument.Value)
			}
			f.add(*p.Template, given, d)
		case strings.HasSuffix(r.Type, "extensions"):
			p.Name = r.Name
			d.Extensions = append(d.Extensions, rewrite(f.t, prefix, p.extension))
		case strings.HasSuffix(r.Type, "runCommands"):
			d.Exposed = append(d.Exposed, rewrite(f.t, prefix, p.Parameters))
			d.ProtectedParameters = rewrite(f.t, prefix, p.ProtectedParameters)
		case strings.HasSuffix(r.Type, "roleAssignments"):
			d.Grants = append(d.Grants, rewrite(f.t, prefix, grant{p.RoleDefinitionID, r.Scope}))
		}
		for _, e := range r.Properties.VirtualMachineProfile.ExtensionProfile.Extensions {
			e.Properties.Name = e.Name
			d.Extensions = append(d.Extensions, rewrite(f.t, prefix, e.Properties))
		}
		f.addResources(prefix, r.Resources, d)
	}
}

// evaluate returns what each ARM template would deploy, given testdata/parameters.yaml.
func evaluate(t *testing.T, templates map[string]string) map[string]deployment {
	t.Helper()
	f := flattener{t: t, variables: map[string]any{"azure": azure}}
	deployments := map[string]*deployment{}
	for path, text := range templates {
		var template armTemplate
		bed.Must(t, json.Unmarshal([]byte(text), &template))
		given := map[string]any{}
		for name := range template.Parameters {
			if value := parameter(t, name); value != "" {
				given[name] = value
			}
		}
		deployments[path] = new(deployment)
		f.add(template, given, deployments[path])
	}
	evaluated := valueOf[map[string]deployment](f, deployments)
	if len(evaluated) != len(templates) {
		t.Fatalf("%d of %d templates were evaluated", len(evaluated), len(templates))
	}
	return evaluated
}

// valueOf evaluates an object whose expressions read the gathered variables.
func valueOf[T, E any](f flattener, expressions E) T {
	t := f.t
	t.Helper()
	f.variables["value"] = expressions

	dir := t.TempDir()
	write(t, dir, "all.json", encode(t, map[string]any{
		"$schema":        templateSchema,
		"contentVersion": "1.0.0.0",
		"metadata":       map[string]any{"__bicep_exported_variables!": []map[string]string{{"name": "value"}}},
		"variables":      f.variables,
		"resources":      []any{},
	}))
	write(t, dir, "sink.bicep", "param result object\noutput result object = result\n")
	bicep(t, "build-params", write(t, dir, "result.bicepparam", "using 'sink.bicep'\nimport {value} from 'all.json'\nparam result = value\n")).must(t)
	var result struct {
		Parameters struct {
			Result struct{ Value T }
		}
	}
	bed.Must(t, json.Unmarshal([]byte(read(t, filepath.Join(dir, "result.json"))), &result))
	return result.Parameters.Result.Value
}
