//go:build integration

package cli

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

// caps hold a command and the runner that it starts to 384 MiB of memory, 10 s of CPU time and files of 32 MiB.
// They guard against a refusal that comes only after the damage is done, and measure nothing.
const caps = `ulimit -d 393216 && ulimit -t 10 && ulimit -f 65536 && exec "$@"`

// capped runs the packaged binary under the caps, and returns its output and exit code.
func capped(s bed.Simulated, args ...string) (string, int) {
	s.T.Helper()
	cmd := s.Machine.Command(s.T.Context(), "/bin/sh", append([]string{"-c", caps, "sh", bed.Binary(s.T)}, args...)...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		s.T.Fatal(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// write makes a file on the machine and returns its path.
func write(s bed.Simulated, name, content string) string {
	bed.Must(s.T, os.WriteFile(s.Machine.Path(name), []byte(content), 0o600))
	return s.Machine.Path(name)
}

// gzipBomb holds so many MiB of spaces after its start, as members that gzip reads one after another.
func gzipBomb(t *testing.T, start string, mebibytes int) string {
	member := func(text string) string {
		var packed strings.Builder
		w := gzip.NewWriter(&packed)
		_, err := io.WriteString(w, text)
		bed.Must(t, err)
		bed.Must(t, w.Close())
		return packed.String()
	}
	return member(start) + strings.Repeat(member(strings.Repeat(" ", 1<<20)), mebibytes)
}

func TestSettingsPastALimitAreRefusedUnderCaps(t *testing.T) {
	t.Parallel()
	s := bed.NewSimulated(t)
	var aliases strings.Builder
	for i := range 60 {
		fmt.Fprintf(&aliases, "k%d: &k%[1]d [*k%d, *k%[2]d]\n", i+1, i)
	}
	inBase64 := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	huge := write(s, "huge", "")
	bed.Must(t, os.Truncate(huge, 8<<30))
	for i, c := range []struct{ text, cause string }{
		{"", "larger than 4 MiB"},
		{strings.Repeat("[", 4<<20), "more than 64 levels"},
		{"a: " + strings.Repeat("[", 200_000), "more than 64 levels"},
		{"[" + strings.Repeat("0,", 2_000_000) + "]", "more than 250,000 keys and values"},
		{"a: {" + strings.Repeat("b,", 2_000_000) + "}", "more than 250,000 keys and values"},
		{"k0: &k0 x\n" + aliases.String(), "more than 250,000 keys and values"},
		{"k0: &k0 " + strings.Repeat("x", 1<<20) + "\n" + aliases.String(), "expands to more than 32 MiB"},
		{"steps: " + inBase64(gzipBomb(t, "[", 2048)), "larger than 4 MiB once decompressed"},
		{"script: " + inBase64(gzipBomb(t, "#", 150)), "larger than 16 MiB once decompressed"},
		{"steps: [" + strings.Repeat("{},", 100_000) + "]", "has 100000 steps, and the limit is 1000"},
		{"steps: {name: a, run: x, files: [" + strings.Repeat("a,", 100_000) + "]}", "has 100000 entries, and the limit is 1000"},
		{"steps: {" + strings.Repeat("unknown: 1,", 100_000) + "}", "the rest was not checked"},
	} {
		file := huge
		if c.text != "" {
			file = write(s, "settings", c.text)
		}
		if out, code := capped(s, "validate", file); code != 2 || !strings.Contains(out, c.cause) {
			t.Errorf("case %d: exit code %d with %.300q, want 2 with %q", i, code, out, c.cause)
		}
	}
}

func TestScriptsThatAreCostlyToParseAreCheckedUnderCaps(t *testing.T) {
	t.Parallel()
	s := bed.NewSimulated(t)
	protected := write(s, "protected", "secrets: {TOKEN: a}")
	for _, unit := range []string{"(", "$(", "$a", "a;", "a|", "a&&"} {
		for _, size := range []int{1<<20 - 100, 3 << 20} {
			script := strings.Repeat(unit, size/len(unit)) + "a"
			file := write(s, "settings", fmt.Sprintf(`{"steps": [{"name": "a", "run": %q}, {"name": "b", "run": "a $TOKEN"}]}`, script))
			if out, code := capped(s, "validate", file, "--protected", protected); code != 2 || !strings.Contains(out, "steps[1].run: reads $TOKEN") {
				t.Errorf("%d bytes of %q: exit code %d with %.300q", size, unit, code, out)
			}
		}
	}
}

func TestAHugeSettingsFileFromTheAgentIsRefusedUnderCaps(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "commandToExecute: mark first"}))
	v.Agent.Sequence++
	path := v.Agent.Handler.SettingsPath(v.Agent.Sequence)
	bed.Must(t, os.WriteFile(path, nil, 0o600))
	bed.Must(t, os.Truncate(path, 8<<30))
	cmd := v.Machine.Command(t.Context(), "/bin/sh", "-c", caps, "sh", bed.Binary(t), "enable")
	cmd.Dir, cmd.Env = v.Agent.Handler.Dir, append(cmd.Env, fmt.Sprint("ConfigSequenceNumber=", v.Agent.Sequence))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %.300s", err, out)
	}
	bed.WantFailure(t, v.Await(sim.Final), failure.SettingsInvalid, "larger than 16 MiB")
	v.WantMarks("first")
}

func TestDownloadsPastALimitAreRefusedUnderCaps(t *testing.T) {
	t.Parallel()
	s := bed.NewSimulated(t)
	store := bed.NewBlobStore(t, s.Machine.Metadata)
	tarGzip := func(header tar.Header) string {
		var start strings.Builder
		bed.Must(t, tar.NewWriter(&start).WriteHeader(&header))
		return gzipBomb(t, start.String(), 100)
	}
	var zipped bytes.Buffer // its first entry is within the limit, and would fail otherwise if it were read
	w := zip.NewWriter(&zipped)
	for _, name := range []string{"a", "b"} {
		_, err := w.CreateRaw(&zip.FileHeader{Name: name, Method: zip.Deflate, UncompressedSize64: 40 << 30})
		bed.Must(t, err)
	}
	bed.Must(t, w.Close())

	const extracting = "steps: {name: a, run: mark, files: {uri: %q, extract: true}}"
	for i, c := range []struct{ settings, blob, cause string }{
		{extracting, tarGzip(tar.Header{Name: "a", Size: 65 << 30}), "expands to more than 64 GiB"},
		{extracting, tarGzip(tar.Header{Name: strings.Repeat("d/", 2000) + "a"}), "more than 128 folders deep"},
		{extracting, zipped.String(), "expands to more than 64 GiB"},
		{"stepsFrom: %q", strings.Repeat(" ", 5<<20), "larger than 4.0 MiB"},
	} {
		file := write(s, "settings", store.Settings+fmt.Sprintf(c.settings, store.PutNamed(fmt.Sprint(i), c.blob)))
		if out, code := capped(s, "apply", file); code != 1 && code != 2 || !strings.Contains(out, c.cause) {
			t.Errorf("case %d: exit code %d with %.500q, want %q", i, code, out, c.cause)
		}
	}
	s.WantMarks()
}
