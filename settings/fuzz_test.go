package settings_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unicode"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// FuzzParse wants settings to mean what their canonical JSON means, and a refusal to be fit for a terminal.
func FuzzParse(f *testing.F) {
	mutate.Add(f, 400, full, step("files: "+blob+"a, env: {A: ~}, timeout: PT1M"), "steps:\n"+listYAML, "a: &a [*a]", quote(encoded(gzipped(full))),
		mixedFleet, shaped("aliases", 2), shaped("extract", 2), `{"script": "`+encoded(gzipped("ls"))+`", "fileUris": "`+blob+`a%20b"}`)
	f.Fuzz(func(t *testing.T, public []byte) {
		sections := settings.Sections{Public: public, Protected: []byte(`{"secrets": {"TOKEN": "x"}}`)}
		if bytes.Contains(public, []byte(`"secrets"`)) {
			sections.Protected = []byte(fullProtected)
		}
		want, wantErr := settings.Parse(sections)
		canonical, err := sections.JSON()
		var got *settings.Settings
		if err == nil {
			got, err = settings.Parse(canonical)
		}
		if d := diff(want, got); d != "" || (err == nil) != (wantErr == nil) {
			t.Errorf("canonical JSON means something else: %v, then %v\n%s", wantErr, err, d)
		}
		problems, _ := errors.AsType[settings.Problems](wantErr)
		if (want == nil) != (len(problems) > 0) {
			t.Errorf("got %v and %v", want, wantErr)
		}
		for _, problem := range problems {
			if strings.ContainsFunc(problem.String(), unicode.IsControl) {
				t.Errorf("%q is not one line of text", problem)
			}
		}
	})
}

// FuzzParseSteps wants every name that passes to be one file's, in its own folder.
func FuzzParseSteps(f *testing.F) {
	system := settings.Linux
	if runtime.GOOS == "windows" {
		system = settings.Windows
	}
	mutate.Add(f, 300, listJSON, listYAML, "- {name: a, run: x, files: ["+blob+"a%2Fb, {uri: "+blob+"a, name: c.d}]}", "- {name: a.b, run: x, files: "+blob+"...}")
	f.Fuzz(func(t *testing.T, list []byte) {
		steps, _ := mustParseFor(t, system, "stepsFrom: "+blob+"a", "").ParseSteps(list)
		for _, step := range steps {
			names := []string{step.Name}
			for _, file := range step.Files {
				if _, isArtifact := file.Artifact(); (!isArtifact && len(step.Facts) == 0) || file.Name != "" {
					names = append(names, file.Name)
				}
			}
			for _, name := range names {
				if filepath.Dir(filepath.Join("folder", name)) != "folder" || !filepath.IsLocal(name) || strings.ContainsFunc(name, unicode.IsControl) {
					t.Errorf("%q passes as a name", name)
				}
			}
		}
	})
}

// FuzzFill wants a value to stay within its own segment of a URL, and its own field of the query.
func FuzzFill(f *testing.F) {
	mutate.Add(f, 200, "a", "../b", "%2e%2e%2f", "a?b#c", "a b&c=d\n", "{{ vm.name }}", `..\a`)
	f.Fuzz(func(t *testing.T, value []byte) {
		s := mustParse(t, step("files: 'https://h.example/a b/{{ tags.a }}/c?d={{ tags.a }}'")+"trustedSources: https://h.example", "")
		filled, err := s.Fill(s.Steps[0], fact.Values{"tags.a": string(value)})
		if err != nil {
			wantFailure(t, err, failure.FactUnusable, "steps[0].files[0]")
			return
		}
		u, err := url.Parse(filled.Files[0].URI)
		if err != nil || u.Host != "h.example" || u.Path != "/a b/"+string(value)+"/c" || u.Path != path.Clean(u.Path) ||
			strings.Count(u.EscapedPath(), "/") != 3 || u.Query().Get("d") != string(value) {
			t.Errorf("%q gives %q, %v", value, filled.Files[0].URI, err)
		}
	})
}

// FuzzEnvelope wants a failure that is fit to show, or else a public section that is JSON from the file.
// No thumbprint may lead to a key outside the certificates' folder.
func FuzzEnvelope(f *testing.F) {
	mutate.Add(f, 150, `{"runtimeSettings": [{"handlerSettings": {"publicSettings": {"a": [1]}, "protectedSettings": "MIIB", "protectedSettingsCertThumbprint": "AB12"}}]}`,
		`{"runtimeSettings": [{"handlerSettings": {"protectedSettings": "MIIB", "protectedSettingsCertThumbprint": "../AB"}}]}`)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, file []byte) {
		writeFile(t, filepath.Join(dir, "0.settings"), string(file))
		writeFile(t, filepath.Join(dir, "AB.prv"), "")
		envelope, err := settings.ReadEnvelope(filepath.Join(dir, "0.settings"))
		if err == nil {
			if envelope.Public != nil && (!json.Valid(envelope.Public) || !bytes.Contains(file, envelope.Public)) {
				t.Errorf("the public section is %q", envelope.Public)
			}
			if _, err = envelope.Open(filepath.Join(dir, "certificates")); (err == nil) != (len(envelope.Protected) == 0) {
				t.Errorf("without a key, Open gives %v", err)
			}
		}
		if err != nil && (failure.Has(err, failure.CertificateMissing) && !strings.Contains(err.Error(), "is not in") || failure.From(err).Code == failure.MachineError) {
			t.Errorf("got %v", err)
		}
	})
}
