package manifest_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/manifest"
)

func contoso() manifest.Extension {
	return manifest.Extension{Publisher: "Contoso.Platform", Type: "Setup", WindowsType: "SetupWindows", Version: "1.2.3", Arches: []string{"arm64", "amd64"}}
}

func TestTheTemplatesNameThePublishersExtensionAndItsVersion(t *testing.T) {
	type identifier struct{ Publisher, Type string }
	type properties struct {
		Identifier             identifier
		SupportedOS            string
		SupportedArchitectures []string
	}
	type resource struct {
		Type, Name string
		Properties properties
	}
	files, err := contoso().Templates()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string][]resource{}
	for name, text := range files {
		var template struct{ Resources []resource }
		if err := json.Unmarshal(text, &template); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got[name] = template.Resources
	}
	want := map[string][]resource{
		"extension.json": {{"Microsoft.Compute/sharedVMExtensions", "Contoso.Platform.Setup",
			properties{Identifier: identifier{"Contoso.Platform", "Setup"}}}},
		"version.json": {{"Microsoft.Compute/sharedVMExtensions/versions", "Contoso.Platform.Setup/1.2.3",
			properties{SupportedOS: "Linux", SupportedArchitectures: []string{"x64", "arm64"}}}},
		"extension-windows.json": {{"Microsoft.Compute/sharedVMExtensions", "Contoso.Platform.SetupWindows",
			properties{Identifier: identifier{"Contoso.Platform", "SetupWindows"}}}},
		"version-windows.json": {{"Microsoft.Compute/sharedVMExtensions/versions", "Contoso.Platform.SetupWindows/1.2.3",
			properties{SupportedOS: "Windows", SupportedArchitectures: []string{"x64"}}}},
	}
	if d := cmp.Diff(want, got); d != "" {
		t.Error(d)
	}
}

func TestAnExtensionThatAzureCouldNotNameIsRefused(t *testing.T) {
	for _, c := range []struct {
		want   string
		change func(*manifest.Extension)
	}{
		{"publisher", func(e *manifest.Extension) { e.Publisher = "" }},
		{"publisher", func(e *manifest.Extension) { e.Publisher = "Contoso_Platform" }},
		{"publisher", func(e *manifest.Extension) { e.Publisher = "Contoso." }},
		{"publisher", func(e *manifest.Extension) { e.Publisher, e.Version = `Contoso"`, "devel" }},
		{"type", func(e *manifest.Extension) { e.Type = "[type]" }},
		{"type", func(e *manifest.Extension) { e.Type = strings.Repeat("a", 256) }},
		{"Windows type", func(e *manifest.Extension) { e.WindowsType = "" }},
		{"Windows type", func(e *manifest.Extension) { e.WindowsType = "setup" }},
		{"architecture", func(e *manifest.Extension) { e.Arches = nil }},
		{"riscv64", func(e *manifest.Extension) { e.Arches = []string{"amd64", "riscv64"} }},
	} {
		e := contoso()
		c.change(&e)
		if _, err := e.Templates(); err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, manifest.ErrUnpublishable) {
			t.Errorf("%+v: got %v, want an error about the %s", e, err, c.want)
		}
	}
}

func TestOnlyThreeOrFourNumbersCanBePublished(t *testing.T) {
	for version, want := range map[string]error{
		"0.1.0": nil, "1.2.3.40": nil,
		"": manifest.ErrUnpublishable, "1.2": manifest.ErrUnpublishable, "1.2.3.4.5": manifest.ErrUnpublishable,
		"v1.2.3": manifest.ErrUnpublishable, "1.2.3-rc1": manifest.ErrUnpublishable,
	} {
		e := contoso()
		e.Version = version
		if _, err := e.Templates(); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", version, err, want)
		}
	}
}
