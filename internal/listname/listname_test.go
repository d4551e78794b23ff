package listname_test

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/listname"
)

func TestANameIsSafeInAPathAndIgnoresCase(t *testing.T) {
	longest := strings.Repeat("a", 80)
	for text, want := range map[string]listname.Name{
		"edr": "edr", "Contoso.EDR_2-b": "contoso.edr_2-b", "7": "7", "DEFAULT": listname.Default, longest: listname.Name(longest),
		"": "", ".": "", "..": "", "a/b": "", `a\b`: "", "-a": "", "a.": "", "a b": "", "a\n": "", "é": "", "\u212a": "", longest + "a": "",
	} {
		got, err := listname.Parse(text)
		if got != want || (err == nil) != (want != "") {
			t.Errorf("Parse(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestQuotedCommandsActOnTheList(t *testing.T) {
	for message, want := range map[string]string{
		"Run `afterboot rerun a` or see `afterboot status`.": "Run `afterboot rerun a --name edr` or see `afterboot status --name edr`.",
		"See `afterboot status --name other`.":               "See `afterboot status --name other`.",
		"See `afterboot status --all`.":                      "See `afterboot status --all`.",
		"`afterboot validate` checks them.":                  "`afterboot validate` checks them.",
	} {
		if got := listname.Name("edr").InCommands(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := listname.Default.InCommands(message); got != message {
			t.Errorf("the default list got %q", got)
		}
	}
}
