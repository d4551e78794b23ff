//go:build integration

package deploy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/manifest"
)

// bicep takes seconds to start, so build and decompile give it all their templates as the modules of one.
func bicep(t *testing.T, args ...string) outcome {
	t.Helper()
	return run(t, nil, filepath.Join(bed.Component(t, "bicep"), "bin", "bicep"), args...)
}

// build compiles and lints files under top, with their modules, and returns their ARM templates
// by the same paths. Bicep only warns of a misspelled property, so whatever it says is an error.
func build(t *testing.T, top string, paths ...string) (map[string]string, error) {
	t.Helper()
	dir := t.TempDir()
	var all strings.Builder
	for i, path := range paths {
		relative, err := filepath.Rel(dir, filepath.Join(top, path))
		bed.Must(t, err)
		var params []string // their values play no part in the module's own template
		for _, param := range regexp.MustCompile(`(?m)^param (\w+)`).FindAllStringSubmatch(read(t, filepath.Join(top, path)), -1) {
			params = append(params, param[1]+": any(deployment())")
		}
		scope := "resourceGroup()"
		if strings.Contains(read(t, filepath.Join(top, path)), "targetScope = 'subscription'") {
			scope = "subscription()"
		}
		fmt.Fprintf(&all, "module m%d '%s' = {name: '%[1]d', params: {%[3]s}, scope: %[4]s}\n", i, relative, strings.Join(params, ", "), scope)
	}
	o := bicep(t, "build", "--no-restore", "--stdout", write(t, dir, "all.bicep", all.String()))
	if o.stderr != "" {
		return nil, errors.New(o.stderr)
	}
	var built struct{ Resources json.RawMessage }
	bed.Must(t, json.Unmarshal([]byte(o.must(t)), &built))
	templates := map[string]string{}
	for _, module := range resourcesIn(t, built.Resources) {
		i, err := strconv.Atoi(module.Name)
		bed.Must(t, err)
		templates[paths[i]] = encode(t, module.Properties.Template)
	}
	return templates, nil
}

// expected are findings that say nothing against a template. A scope is text in ARM and a resource in
// Bicep, which the decompiler converts only if the template creates it. Azure publishes no types for
// sharedVMExtensions, so only the form and the expressions of those templates are checked.
var expected = regexp.MustCompile(`BCP036: The property "scope"|BCP081: .*/sharedVMExtensions`)

// decompile turns ARM templates into Bicep, which checks their expressions, and their resources against
// Azure's types. It returns the compiler's findings; the linter's would be about the decompiler's style.
func decompile(t *testing.T, templates map[string]string) []string {
	t.Helper()
	var modules []any
	for path, text := range templates {
		modules = append(modules, map[string]any{
			"type": "Microsoft.Resources/deployments", "apiVersion": "2022-09-01", "name": path,
			"properties": map[string]any{"expressionEvaluationOptions": map[string]string{"scope": "inner"}, "template": json.RawMessage(text)},
		})
	}
	dir := t.TempDir()
	o := bicep(t, "decompile", write(t, dir, "all.json", encode(t, map[string]any{"$schema": templateSchema, "resources": modules})))
	if written, _ := filepath.Glob(filepath.Join(dir, "nested_*.bicep")); len(written) != len(templates) {
		t.Fatalf("%d of %d templates were decompiled: %s", len(written), len(templates), o.stderr)
	}
	return slices.DeleteFunc(regexp.MustCompile(`nested_\S+ : (Error|Warning) BCP.*`).FindAllString(o.stderr, -1), expected.MatchString)
}

// topLevelBicep returns the Bicep files in examples/ that are not another's module.
func topLevelBicep(t *testing.T) []string {
	t.Helper()
	paths := find(t, "examples", ".bicep")
	var modules []string
	for _, path := range paths {
		for _, call := range regexp.MustCompile(`(?m)^module \w+ '(.*?)'`).FindAllStringSubmatch(read(t, inCheckout(t, path)), -1) {
			modules = append(modules, filepath.Join(filepath.Dir(path), call[1]))
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(modules, path) })
}

func TestEveryBicepAndARMTemplateBuildsAndHasValidSettings(t *testing.T) {
	t.Parallel()
	templates, err := build(t, bed.Checkout(t), topLevelBicep(t)...)
	bed.Must(t, err)
	checkApplicationTemplates(t, templates)
	maps.DeleteFunc(templates, func(path, _ string) bool { return strings.HasPrefix(path, applicationDir) }) // they have no settings
	maps.Copy(templates, armExamples(t))
	v := newValidator(t)
	for path, d := range evaluate(t, templates) {
		v.checkDeployment(t, path, d)
	}
}

// armExamples returns the text of each ARM template in examples/ that Bicep has not written, by its path.
func armExamples(t *testing.T) map[string]string {
	t.Helper()
	templates := map[string]string{}
	for _, path := range find(t, "examples", ".json") {
		if text := read(t, inCheckout(t, path)); strings.Contains(text, "deploymentTemplate.json#") && !generator.MatchString(text) {
			templates[path] = text
		}
	}
	if len(templates) == 0 {
		t.Fatal("examples/ has no ARM template")
	}
	return templates
}

var misspell = strings.NewReplacer("typeHandlerVersion", "typeHandlerVerison").Replace

func TestEveryARMTemplateFitsAzuresTypesUnlessItIsMisspelled(t *testing.T) {
	t.Parallel()
	templates := armExamples(t)
	templates["misspelled"] = misspell(templates["examples/deploy/arm/vm.json"])
	publishing, err := manifest.Extension{Publisher: "Contoso.Platform", Type: "Afterboot", WindowsType: "AfterbootWindows", Version: "1.2.3", Arches: []string{"amd64"}}.Templates()
	bed.Must(t, err)
	for name, text := range publishing {
		templates[name] = string(text)
	}
	findings := decompile(t, templates)
	if len(findings) != 1 || !regexp.MustCompile(`^nested_misspelled.*typeHandlerVerison`).MatchString(findings[0]) {
		t.Errorf("want only the misspelled copy to fail, got:\n%s", strings.Join(findings, "\n"))
	}
}

func TestAMisspelledPropertyOrALintersWarningFailsInBicep(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	bed.Must(t, os.CopyFS(dir, os.DirFS(inCheckout(t, "examples/deploy/bicep"))))
	write(t, dir, "afterboot.bicep", misspell(read(t, filepath.Join(dir, "afterboot.bicep")))+"param unused string = ''\n")
	_, err := build(t, dir, "vm.bicep")
	if err == nil || !strings.Contains(err.Error(), "typeHandlerVerison") || !strings.Contains(err.Error(), "no-unused-params") {
		t.Errorf("got %v", err)
	}
}
