package shell_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/settings/internal/shell"
)

var needToken = []string{
	`curl -H "Bearer $TOKEN"`,
	`echo ${TOKEN}x`, `echo ${#TOKEN}`, `echo "${TOKEN%x}"`, `: "${TOKEN:?}"`, `echo "${OTHER:-$TOKEN}"`,
	`echo "it's $TOKEN, isn't it"`, `echo a#$TOKEN`, `x=$(login "$TOKEN")`, "x=`login $TOKEN`", `login <<<$TOKEN`,
	"cat <<EOF\n# '$TOKEN'\nEOF", "cat <<EOF\nTOKEN=$TOKEN\nEOF",
	`TOKEN=$TOKEN ./a`, `export TOKEN="$TOKEN"`, `export TOKEN; a $TOKEN`, `docker run -e TOKEN=$TOKEN a`,
	`TOKEN=$(echo "$TOKEN" | tr -d " "); a $TOKEN`, `TOKEN=a b; c $TOKEN`, `. /etc/profile; a $TOKEN`, `declare -r A=b; a $TOKEN`,
	`[ -n "$TOKEN" ] && a`, `echo ${TOKEN:-none}; a $TOKEN`, `f() { a $TOKEN; }; f`,
	strings.Repeat("a | b && c\n", 5000) + "a $TOKEN",
	`. /etc/os-release; a $TOKEN`, `a $TOKEN; . ./env`, `eval "a $TOKEN"`,
	"#!/bin/sh\na $TOKEN", "\n#!/usr/bin/env -S A=b bash -x\na $TOKEN",
}

var needNoToken = []string{
	`# $TOKEN`, `true # $TOKEN`, `echo '$TOKEN'`, `echo \$TOKEN "\$TOKEN"`, `echo TOKEN $TOKENS $token`, `echo ${!TOKEN*}`,
	"cat <<'EOF'\n$TOKEN\nEOF", "cat <<EOF\n\\$TOKEN\nEOF",
	`echo ${TOKEN:-a} ${TOKEN-a} ${TOKEN:+a} ${TOKEN+a}`, `: ${TOKEN:=a}; a $TOKEN`, `TOKEN=${TOKEN:-a}; a $TOKEN`,
	`TOKEN=$(get); a $TOKEN`, `export TOKEN=a; a $TOKEN`, `TOKEN=(a b); a $TOKEN`, `f() { local TOKEN; a $TOKEN; }`, `((TOKEN = 1)); a $TOKEN`,
	`f() { a $TOKEN; }; TOKEN=a; f`, `IFS= read -r A "TOKEN" <f; a $TOKEN`, `printf -v TOKEN a; a $TOKEN`, `for TOKEN in a; do a $TOKEN; done`,
	`if [ -n "${TOKEN:-}" ]; then a $TOKEN; fi`, `[[ -v TOKEN ]] && a $TOKEN`, `[[ -z ${TOKEN+x} ]] || a $TOKEN`,
	`f() { a $TOKEN; }; TOKEN=a f`, `export $(xargs <.env); a $TOKEN`,
	`. ./env; a $TOKEN`, `eval "$(get)"; a $TOKEN`, `f() { a $TOKEN; }; source env; f`,
	"#!/usr/bin/perl\nprint $TOKEN", "\n #!/usr/bin/env pwsh\necho $TOKEN",
	`a $TOKEN; fi`,
}

func TestAScriptNeedsWhatItReadsAndDoesNotSet(t *testing.T) {
	for _, script := range slices.Concat(needToken, needNoToken) {
		want := slices.Contains(needToken, script)
		if got := shell.Needs(script); slices.Contains(got, "TOKEN") != want {
			t.Errorf("%q needs %q", script, got)
		}
	}
}

func TestDeepNestingDoesNotOverflowTheStack(t *testing.T) {
	for _, opening := range []string{"(", "$(", "${a:-", "{ ", "$((", "if ", `"$(`, "! ", "[[ ! ", "time ", "a|"} {
		if got := shell.Needs("a $TOKEN;" + strings.Repeat(opening, 1_000_000/len(opening)) + "a"); got != nil {
			t.Errorf("%q gives %q", opening, got)
		}
	}
}

func FuzzNeeds(f *testing.F) {
	mutate.Add(f, 500, needNoToken...)
	f.Fuzz(func(t *testing.T, script []byte) {
		if names := shell.Needs(string(script)); !slices.IsSorted(names) {
			t.Errorf("%q is not sorted", names)
		}
	})
}
