package redact_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/redact"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func TestSecretsGoInEverySpelling(t *testing.T) {
	for name, c := range map[string]struct{ secret, text, want string }{
		"plain":                {"hunter2", "a hunter2 b", "a [redacted] b"},
		"with its newline":     {"hunter2\n", "a hunter2 b", "a [redacted] b"},
		"in a URL":             {"p@ss w/rd", "u:p%40ss+w%2Frd@h", "u:[redacted]@h"},
		"in JSON":              {`a"b<c`, `{"k":"a\"b\u003cc"}`, `{"k":"[redacted]"}`},
		"one of its lines":     {"-----\nMIIEvQIBADAN\n-----", "key: MIIEvQIBADAN", "key: [redacted]"},
		"base64":               {"correct horse", base64.StdEncoding.EncodeToString([]byte("correct horse\n")), "[redacted]"},
		"UTF-16":               {"pä世", "a\x00p\x00\xe4\x00\x16\x4eb\x00", "a\x00[redacted]b\x00"},
		"big-endian UTF-16":    {"pin", "\x00a\x00p\x00i\x00n", "\x00a\x00[redacted]"},
		"UTF-16 without zeros": {"pä世", "ap\xe4\x16\x4eb", "a[redacted]b"},
		"an encoded command":   {"hunter22", "-enc aAB1AG4AdABlAHIAMgAyAA==", "-enc [redacted]"},
		"a code page":          {"pässe", "p\x84sse p\xe4sse", "[redacted] [redacted]"},
		"overlapping":          {"abab", "xabababx", "x[redacted]x"},
		"cut off":              {"correct horse battery", "+ login correct hor", "+ login [redacted]"},
		"cut by a table":       {"correct horse battery", "A correct ho... B correct h… C corr...", "A [redacted]... B [redacted]… C corr..."},
		"an empty one":         {"", "all of it", "all of it"},
		"unknown SAS":          {"", "/a?sp=r&sig=AbCdEfGh%2BIjKlMnOpQr%3D&se=1", "/a?sp=r&sig=[redacted]&se=1"},
		"a signal":             {"", "killed sig=15 at once", "killed sig=15 at once"},
	} {
		if got := redact.New(c.secret).String(c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAShellGivesNothingAway(t *testing.T) {
	native.NeedsLinux(t, "Windows has neither sh nor bash")
	const common = `: "$S"; X=$S; export Y="$S"; [ -n "$S" ]; export -p`
	for shell, script := range map[string]string{"sh": common, "bash": common + `; [[ x == "$S" ]]; printf '%q\n' "$S"; declare -p S`} {
		for _, secret := range []string{
			"it's-ZZ", "ZZ one\nZZ two", "tab\tZZ-77", `ZZ\back"slash`, "éZZ $HOME", "Pa$$w0rd`ZZ`", "plain-ZZ-token", "a(ZZ)&b c",
		} {
			for _, locale := range []string{"C", "C.UTF-8"} {
				cmd := exec.Command(shell, "-xc", script)
				cmd.Dir, cmd.Env = "/", []string{"S=" + secret, "LC_ALL=" + locale}
				trace, err := cmd.CombinedOutput()
				if err != nil || !strings.Contains(string(trace), "ZZ") {
					t.Fatalf("%s traced %q: %v", shell, trace, err)
				}
				if clean := redact.New(secret).String(string(trace)); strings.Contains(clean, "Z") {
					t.Errorf("%s, %s: %s", shell, locale, clean)
				}
			}
		}
	}
}

func TestHowAStreamIsCutChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOfN(rapid.StringMatching(`[XY]{1,5}`), 1, 3).Draw(t, "secrets")
		pieces := rapid.SampledFrom(append([]string{"X", "Y", " ", "s", "sig=", "0123456789"}, secrets...))
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")
		r := redact.New(secrets...)

		streamed := inPieces(t, r, text)
		if whole := r.String(text); streamed != whole {
			t.Fatalf("in pieces %q, whole %q", streamed, whole)
		}
		for _, secret := range secrets {
			if strings.Contains(streamed, secret) {
				t.Fatalf("%q is in %q", secret, streamed)
			}
		}
	})
}

// spellings are the ways to write one character that the property test mixes.
var spellings = []func(rune) string{
	func(r rune) string { return string(r) },
	func(r rune) string { return eachByte("%%%02X", r) },
	func(r rune) string { return eachByte("%%25%02x", r) },
	func(r rune) string { return eachByte(`\x%02x`, r) },
	func(r rune) string { return eachByte(`\%03o`, r) },
	func(r rune) string { return fmt.Sprintf(`\U%08X`, r) },
	func(r rune) string { return fmt.Sprintf("&#%d;", r) },
	func(r rune) (escaped string) {
		for _, unit := range utf16.Encode([]rune{r}) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	},
}

func eachByte(format string, r rune) (escaped string) {
	for _, c := range []byte(string(r)) {
		escaped += fmt.Sprintf(format, c)
	}
	return escaped
}

// inPieces redacts text as it arrives in pieces of any size.
func inPieces(t *rapid.T, r redact.Redactor, text string) string {
	var streamed strings.Builder
	w := r.Writer(&streamed)
	for text != "" {
		n := rapid.IntRange(1, len(text)).Draw(t, "cut")
		_, _ = w.Write([]byte(text[:n]))
		text = text[n:]
	}
	_ = w.Close()
	return streamed.String()
}

func TestAnyMixOfEscapesIsRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`Z[nru5C2%&+'"$\\ é🔑]{0,60}Q`).Draw(t, "secret")
		var written strings.Builder
		for _, r := range secret {
			written.WriteString(spellings[rapid.IntRange(0, len(spellings)-1).Draw(t, "spelling")](r))
		}
		if got := inPieces(t, redact.New(secret), "<"+written.String()+">"); got != "<[redacted]>" {
			t.Fatalf("%q became %q", written.String(), got)
		}
	})
}

func TestBase64IsFoundWhereverItStartsAndIsWrapped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[!-~]{4,100}`).Draw(t, "secret")
		before := rapid.IntRange(0, 120).Draw(t, "before")
		alphabet := rapid.SampledFrom([]*base64.Encoding{base64.StdEncoding, base64.URLEncoding}).Draw(t, "alphabet")
		width := rapid.SampledFrom([]int{64, 76}).Draw(t, "width")
		lineBreak := rapid.SampledFrom([]string{"\n", "\r\n", `\n`, "\n    ", "%0A"}).Draw(t, "break")
		encoded := alphabet.EncodeToString([]byte(strings.Repeat("\x00", before) + secret + "\x00\x00\x00"))
		var lines []string
		for line := range slices.Chunk([]byte(encoded), width) {
			lines = append(lines, string(line))
		}
		got := inPieces(t, redact.New(secret), strings.Join(lines, lineBreak))
		// Zeros are As, and one character at each edge is partly the secret's.
		if left := strings.NewReplacer(lineBreak, "", redact.Mark, "", "A", "", "=", "").Replace(got); len(left) > 2 {
			t.Fatalf("%q is left in %q", left, got)
		}
	})
}

func TestOwnWordsLoseOnlyWhatCannotBeThereByChance(t *testing.T) {
	r := redact.New("1", "the", "extension", "install-app", "Zq7Kw2Xv9").Sparing("install-app")
	const own = "install-app: the script exited with status 1; deploy again. "
	if got := r.OwnWords(own + "Zq7Kw2Xv9"); got != own+redact.Mark {
		t.Errorf("got %q", got)
	}
}

func TestOrdinaryOutputIsNotHeldBack(t *testing.T) {
	var out strings.Builder
	_, _ = redact.New("hunter2").Writer(&out).Write([]byte("working... hun"))
	if out.String() != "working... " {
		t.Errorf("got %q", out.String())
	}
}
