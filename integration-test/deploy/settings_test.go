//go:build integration

package deploy

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// foreignKeys mark JSON or YAML as something other than settings. All else counts as settings,
// so that a misspelled key cannot hide them.
var foreignKeys = []string{
	"$schema",        // ARM
	"afterbootState", // a machine's entry in the fleet
	"afterbootTurns", // what a store of turns holds
	"apiVersion",     // Kubernetes
	"hosts",          // Ansible
	"ignition",       // Ignition
	"result",         // the answer to a wait
	"serial",         // a signed list, which the tests of signing run
	"type",           // a notification
	"write_files",    // cloud-init
}

// topKeys returns the keys of a document, or of its first item if it is a list.
func topKeys(text string) (keys []string, list bool) {
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) != nil || len(document.Content) == 0 {
		return nil, false
	}
	top := document.Content[0]
	if list = top.Kind == yaml.SequenceNode && len(top.Content) > 0; list {
		top = top.Content[0]
	}
	for pair := range slices.Chunk(top.Content, 2) {
		keys = append(keys, pair[0].Value)
	}
	return keys, list
}

func hasKey(text string, wanted ...string) bool {
	keys, _ := topKeys(text)
	return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(wanted, key) })
}

// completed makes whole settings of a list of steps, of one step, and of keys that lack any work.
func completed(t *testing.T, s sections) sections {
	t.Helper()
	value, err := decode(s.public)
	if err != nil || hasKey(s.public, workKeys...) || hasKey(s.protected, workKeys...) {
		return s
	}
	switch _, list := topKeys(s.public); {
	case list:
		s.public = encode(t, map[string]any{"steps": value})
	case hasKey(s.public, "run", "pull", "wait"):
		step := value.(map[string]any)
		if step["name"] == nil {
			step["name"] = "example"
		}
		s.public = encode(t, map[string]any{"steps": step})
	case s.protected == "": // any key may be in the protected section
		s = sections{"steps: [{name: example, run: 'true'}]", s.public}
	}
	return s
}

var workKeys = []string{"steps", "stepsFrom", "commandToExecute", "script"}

// withSecrets gives settings that have no protected section one with the secrets that they name.
func withSecrets(t *testing.T, s sections) sections {
	t.Helper()
	value, err := decode(s.public)
	if err != nil || s.protected != "" || hasKey(s.public, "secrets") {
		return s
	}
	secrets := map[string]string{}
	for _, use := range regexp.MustCompile(`"(?:secrets|signingSecret|kubeconfigSecret)":(\[.*?]|".*?")`).FindAllStringSubmatch(encode(t, value), -1) {
		for _, name := range regexp.MustCompile(`\w+`).FindAllString(use[1], -1) {
			secrets[name] = "whsec_ZXhhbXBsZS1zZWNyZXQtb3BlbnMtbm90aGluZw=="
		}
	}
	if len(secrets) > 0 {
		s.protected = encode(t, map[string]any{"secrets": secrets})
	}
	return s
}

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```(\\w*)( protected)?\n(.*?)^ *```$")
	localScript = regexp.MustCompile(`\{"?file"?: ?[^{}]+\}`)
)

// settingsIn returns the settings in a page. A block marked "protected" goes with the one before it.
func settingsIn(t *testing.T, page string) []sections {
	t.Helper()
	var found []sections
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		language, protected, text := block[1], block[2] != "", block[3]
		switch {
		case protected && len(found) > 0 && found[len(found)-1].protected == "":
			found[len(found)-1].protected = text
		case slices.Contains([]string{"json", "jsonc", "yaml", "yml"}, language):
			if !hasKey(text, foreignKeys...) {
				found = append(found, sections{public: text})
			}
		case language != "text" && language != "go" && regexp.MustCompile(`\bsteps"?\s*(=|:\s*(\[|\n))`).MatchString(text):
			t.Errorf("these settings cannot be checked; make them a JSON or YAML block, or a file under examples/:\n%s", text)
		}
	}
	for i, s := range found {
		s.public = localScript.ReplaceAllString(s.public, `"true"`) // a page has no scripts beside it
		found[i] = withSecrets(t, completed(t, s))
	}
	return found
}

// checkPage checks the settings under each of a page's main headings for the system that the heading names.
func (v validator) checkPage(t *testing.T, page string) (count int, problems error) {
	t.Helper()
	for part := range strings.SplitSeq(page, "\n## ") {
		heading, _, _ := strings.Cut(part, "\n")
		for _, s := range settingsIn(t, part) {
			count++
			if err := v.forName(heading).check(t, s); err != nil {
				problems = errors.Join(problems, fmt.Errorf("%w\n%s\n%s", err, s.public, s.protected))
			}
		}
	}
	return count, problems
}

func TestSettingsAreCheckedForTheSystemThatTheirPageOrHeadingNames(t *testing.T) {
	t.Parallel()
	const linuxOnly = "\n```yaml\nsteps: [{name: a, run: b, user: nobody}]\n```\n"
	for _, c := range []struct {
		path, page string
		isValid    bool
	}{
		{"docs/steps.md", "# Steps\n## For Windows\n## Users" + linuxOnly, true},
		{"docs/steps.md", "# Steps\n## For Windows" + linuxOnly, false},
		{"docs/windows.md", "# Steps\n## Users" + linuxOnly, false},
	} {
		if count, problems := newValidator(t).forName(c.path).checkPage(t, c.page); count != 1 || (problems == nil) != c.isValid {
			t.Errorf("%+v: got %d settings and %v", c, count, problems)
		}
	}
}

func TestTheSettingsInEveryPageAreValid(t *testing.T) {
	t.Parallel()
	v, count := newValidator(t), 0
	for _, page := range find(t, ".", ".md") {
		checked, problems := v.forName(page).checkPage(t, read(t, inCheckout(t, page)))
		count += checked
		if problems != nil {
			t.Errorf("%s: %v\nIf these are not settings, add one of their keys to foreignKeys.", page, problems)
		}
	}
	if count == 0 {
		t.Error("no page has settings")
	}
	t.Logf("%d settings", count)
}

func TestAMistakeInAPageIsFound(t *testing.T) {
	t.Parallel()
	v := newValidator(t)
	for page, want := range map[string]string{
		"```yaml\nstpes: [{name: a, run: b}]\n```":                                   "stpes",
		"```yaml\n- {name: a, run: b, when: always}\n```":                            "when",
		"  ```yaml\n  wait: {pol: https://example.com}\n  ```":                       "pol",
		"```json\n{\"steps\": [\n```":                                                "afterboot validate",
		"```yaml\nscript: bHM=\n```\n```yaml protected\nregistries: 1\n```":          "registries",
		"```yaml\nsteps: [{name: a, run: b}, {name: a, run: b}]\n```":                "afterboot validate",
		"```yaml\nsteps: [{name: a, run: b, continueOnError: 'TRUE', Env: {}}]\n```": "the schema",
	} {
		found := settingsIn(t, page)
		if len(found) != 1 {
			t.Fatalf("found %d settings in\n%s", len(found), page)
		}
		if err := v.check(t, found[0]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, for\n%s", err, want, page)
		}
	}
}

// protectedBeside returns the path of a file's protected section: NAME.protected.*, or its folder's protected.*.
func protectedBeside(t *testing.T, path string) string {
	t.Helper()
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	if strings.HasSuffix(stem, "protected") {
		return os.DevNull
	}
	for _, pattern := range []string{stem + ".protected.*", filepath.Join(filepath.Dir(path), "protected.*")} {
		found, err := filepath.Glob(pattern)
		bed.Must(t, err)
		if len(found) > 0 {
			return found[0]
		}
	}
	return os.DevNull
}

func TestEverySettingsFileInTheExamplesIsValid(t *testing.T) {
	t.Parallel()
	v, count := newValidator(t), 0
	for _, path := range find(t, "examples", ".json", ".yaml", ".yml") {
		text := read(t, inCheckout(t, path))
		if hasKey(text, foreignKeys...) {
			continue
		}
		count++
		v := v.forName(path)
		protected := protectedBeside(t, inCheckout(t, path))
		s := sections{text, read(t, protected)}
		var err error
		if whole := completed(t, s); whole != s {
			whole.public = localScript.ReplaceAllString(whole.public, `"true"`) // the settings that include a list check its scripts
			err = v.check(t, whole)
		} else { // in place, beside the scripts that it names
			err = errors.Join(v.byCommandOnFiles(t, inCheckout(t, path), protected), v.bySchema(s.public), v.bySchema(s.protected))
		}
		if err != nil {
			t.Errorf("%s: %v\nIf it is not settings, add one of its keys to foreignKeys.", path, err)
		}
	}
	if count == 0 {
		t.Error("examples/ has no settings")
	}
	t.Logf("%d files", count)
}
