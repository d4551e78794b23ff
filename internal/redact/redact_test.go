package redact_test

import (
	"encoding/base64"
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/internal/redact"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func TestSecretsGoInEverySpelling(t *testing.T) {
	for name, c := range map[string]struct{ secret, text, want string }{
		"plain":            {"hunter2", "a hunter2 b", "a [redacted] b"},
		"with its newline": {"hunter2\n", "a hunter2 b", "a [redacted] b"},
		"in a URL":         {"p@ss w/rd", "u:p%40ss+w%2Frd@h", "u:[redacted]@h"},
		"in JSON":          {`a"b<c`, `{"k":"a\"b\u003cc"}`, `{"k":"[redacted]"}`},
		"one of its lines": {"-----\nMIIEvQIBADAN\n-----", "key: MIIEvQIBADAN", "key: [redacted]"},
		"base64":           {"correct horse", base64.StdEncoding.EncodeToString([]byte("correct horse\n")), "[redacted]"},
		"overlapping":      {"abab", "xabababx", "x[redacted]x"},
		"cut off":          {"correct horse battery", "+ login correct hor", "+ login [redacted]"},
		"an empty one":     {"", "all of it", "all of it"},
		"unknown SAS":      {"", "/a?sp=r&sig=AbCdEfGh%2BIjKlMnOpQr%3D&se=1", "/a?sp=r&sig=[redacted]&se=1"},
		"a signal":         {"", "killed sig=15 at once", "killed sig=15 at once"},
	} {
		if got := redact.New(c.secret).String(c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAShellGivesNothingAway(t *testing.T) {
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

		var streamed strings.Builder
		w := r.Writer(&streamed)
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "cut")
			_, _ = w.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		_ = w.Close()
		if whole := r.String(text); streamed.String() != whole {
			t.Fatalf("in pieces %q, whole %q", streamed.String(), whole)
		}
		for _, secret := range secrets {
			if strings.Contains(streamed.String(), secret) {
				t.Fatalf("%q is in %q", secret, streamed.String())
			}
		}
	})
}

func TestOrdinaryOutputIsNotHeldBack(t *testing.T) {
	var out strings.Builder
	_, _ = redact.New("hunter2").Writer(&out).Write([]byte("working... hun"))
	if out.String() != "working... " {
		t.Errorf("got %q", out.String())
	}
}
