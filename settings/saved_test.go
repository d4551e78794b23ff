package settings_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// One list of steps, in both languages.
const (
	listJSON = `[
  {
    "name": "greet",
    "env": {"CITY": "Zürich", "VERSION": "1.10"},
    "run": "echo one\necho \"$CITY\"\n"
  }
]
`
	listYAML = `- name: greet
  env:
    CITY: Zürich
    VERSION: "1.10"
  run: |
    echo one
    echo "$CITY"
`
)

func savedAs(e encoding.Encoding) func(string) string {
	return func(text string) string {
		saved, err := e.NewEncoder().String(text)
		if err != nil {
			panic(err)
		}
		return saved
	}
}

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

// readBothWays reads a list as a stepsFrom file, and as the steps of a section.
func readBothWays(t *testing.T, list string, save func(string) string, judge func([]settings.Step, error)) {
	t.Helper()
	judge(mustParse(t, "stepsFrom: "+blob+"steps", "").ParseSteps([]byte(save(list))))
	section := `{"steps": ` + list + "}"
	if list == listYAML {
		section = "steps:\n" + list
	}
	if s, err := parse(save(section), ""); err != nil {
		judge(nil, err)
	} else {
		judge(s.Steps, nil)
	}
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	want := mustParse(t, "steps:\n"+listYAML, "").Steps
	both, crlf := []string{listJSON, listYAML}, replacing("\n", "\r\n")
	for name, form := range map[string]struct {
		lists []string
		save  func(string) string
	}{
		"BOM":                   {both, savedAs(unicode.UTF8BOM)},
		"CRLF":                  {both, crlf},
		"PowerShell":            {both, func(text string) string { return wide(crlf(text)) }},
		"UTF-16BE":              {both, savedAs(unicode.UTF16(unicode.BigEndian, unicode.UseBOM))},
		"tabs":                  {both[:1], replacing("  ", "\t")},
		"ARM comments":          {both[:1], replacing(",\n", ", // \"why\" [\n", "{\n", "{ /* }\n */\n")},
		"trailing commas":       {both[:1], replacing("\"}", "\",}", "}\n]", "},\n]")},
		"a tab after the colon": {both[1:], replacing(": ", ":\t")},
	} {
		for _, list := range form.lists {
			if form.save(list) == list {
				t.Fatalf("%s changes nothing", name)
			}
			readBothWays(t, list, form.save, func(got []settings.Step, err error) {
				if d := cmp.Diff(want, got, ignorePlaces); err != nil || d != "" {
					t.Errorf("%s: %v\n%s", name, err, d)
				}
			})
		}
	}
}

func TestWhatCannotBeReadForSureIsRefusedWithItsCause(t *testing.T) {
	both := []string{listJSON, listYAML}
	for _, form := range []struct {
		lists []string
		save  func(string) string
		cause string
	}{
		{both, savedAs(charmap.Windows1252), "saved as Windows-1252"},
		{both, replacing(`"1.10"`, "“1.10”"), "typographic quotes"},
		{both, replacing(`"1.10"`, "„1.10“"), "typographic quotes"},
		{both, replacing(`"name"`, "“name”", "name:", "‘name’:"), "typographic quotes"},
		{both, replacing("    ", "\u00A0\u00A0\u00A0\u00A0"), "no-break or zero-width space"},
		{both, replacing(`"name": `, "\"name\":\u00A0", "name: ", "name:\u00A0"), "no-break or zero-width space"},
		{both, replacing(`"CITY"`, "\u200B\"CITY\"", "CITY:", "\u200BCITY:"), "no-break or zero-width space"},
		{both, func(text string) string { return "```\n" + text + "```\n" }, "Markdown code fence"},
		{both[1:], replacing("\n    ", "\n\t"), "not tabs"},
		{both[1:], replacing("Zürich", "&Zurich"), "quote a value that starts with &"},
		{both[1:], replacing("\n    CITY: Zürich\n    VERSION: \"1.10\"", " {CITY: Zürich,Bern}"), "quote a value that holds a comma"},
		{both[:1], replacing(`\n`, "\n"), `write a line break as \n`},
		{both[:1], replacing("Zürich", `C:\dir`), `a backslash as \\`},
		{both[:1], replacing(`"1.10"`, "010"), "needs double quotes"},
		{both[:1], replacing(`"1.10"`, "'1.10'"), "takes double quotes"},
		{both[:1], replacing(",\n", ", # why\n"), "a comment starts with //"},
		{both[:1], replacing(",\n", "\n"), "a comma or a colon is missing"},
	} {
		for _, list := range form.lists {
			readBothWays(t, list, form.save, func(_ []settings.Step, err error) {
				if err == nil || !strings.Contains(err.Error(), form.cause) || !strings.Contains(err.Error(), " line ") {
					t.Errorf("%s\ngives %v, want a line and %q", form.save(list), err, form.cause)
				}
			})
		}
	}
}

func TestUTF16WithoutAMarkIsNamedAndOnlyScriptDecodesIt(t *testing.T) {
	const cause = "UTF-16 without a byte order mark"
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		save := savedAs(unicode.UTF16(order, unicode.IgnoreBOM))
		for _, list := range []string{listJSON, listYAML} {
			readBothWays(t, list, save, func(_ []settings.Step, err error) { wantFailure(t, err, failure.SettingsInvalid, cause) })
		}
		_, err := parse("steps: "+encoded(save(listJSON)), "")
		wantFailure(t, err, failure.SettingsInvalid, cause)

		const script = "echo é\r\n"
		for public, want := range map[string]string{
			"script: " + encoded(save(script)):                     script,
			"script: " + encoded(gzipped(save(script))):            script,
			"script: " + encoded(save(script+"\x00")):              save(script + "\x00"),
			"skipDos2Unix: true\nscript: " + encoded(save(script)): save(script),
		} {
			if got := mustParse(t, public, "").Script; string(got) != want {
				t.Errorf("%s gives %q, want %q", public, got, want)
			}
		}
	}
}

func TestOnlyNullAndNothingLeaveAVariableOut(t *testing.T) {
	sections := settings.Sections{Public: []byte(`steps:
- {name: a, run: x, timeout: ~, user: , env: &shared {HOME: ~, A: Null, B: NULL, C: null, D: , E: "“kept”", F: a “b” c}}
- {name: b, run: x, ENV: {<<: [*shared]}}
- {name: c, run: x, env: ~}`)}
	canonical, err := sections.JSON()
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"HOME": "~", "A": "Null", "B": "NULL", "E": "“kept”", "F": "a “b” c"}
	for _, form := range [][]byte{sections.Public, canonical.Public} {
		steps := mustParse(t, string(form), "").Steps
		if d := cmp.Diff([]map[string]string{want, want, nil}, []map[string]string{steps[0].Env, steps[1].Env, steps[2].Env}); d != "" {
			t.Error(d)
		}
	}
}

func TestTypesetScriptsGetAWarning(t *testing.T) {
	for script, warned := range map[string]bool{
		"echo “$HOME”": true, "true\necho it’s": true, "rm –rf x": true, "ls\u00A0-l": true,
		`echo "it's Zürich – again"`: false, "true # it’s fine": false,
	} {
		for _, public := range []string{`{"commandToExecute": ` + quote(script) + "}", step("check: " + quote(script))} {
			s := mustParse(t, public, "")
			if got := s.Warnings(append(s.Steps, settings.Step{Run: s.CommandToExecute})); (len(got) == 1) != warned {
				t.Errorf("%s gives %q", public, got)
			}
		}
	}
}

func TestNoPathOrURLHoldsWhatWouldBreakIt(t *testing.T) {
	const control = "must not hold a line break or another control character"
	checkRules(t,
		refused(command+"workDir: |\n  /mnt\n", "", "workDir: "+control),
		refused(command+`caCertificates: "/etc\tls"`, "", "caCertificates[0]: "+control),
		refused(command+`kubernetes: {kubeconfig: "/a\r"}`, "", "kubernetes.kubeconfig: "+control),
		refused(step(`waitFor: "/a\e[2J"`), "", "steps[0].waitFor[0]: "+control),
		refused(step(`user: "a\e[2J"`), "", "steps[0].user: must be one user's name"),
		refused(step(`files: "`+blob+`a%0Ab"`), "", "steps[0].files[0]: has a line break"),
		refused(step(`files: {uri: `+blob+`a, name: "\u009B2J"}`), "", "steps[0].files[0]: has a line break"),
		refused(`steps: {name: a, pull: {image: a.azurecr.io/b, extract: {"/a\n": /a}}}`, "", "steps[0].pull[0].extract: "+control),
		refused(`steps: {name: a, pull: {image: a.azurecr.io/b, extract: {/a: "/a\n"}}}`, "", "steps[0].pull[0].extract: "+control),
		refused(`steps: {name: a, wait: {notify: "https://h.example/?a=b c"}}`, "", "steps[0].wait.notify: has a space in its query"),
		allowed(step(`waitFor: "/a b/%i/$HOME/\"ü\""`), ""),
	)
}
