//go:build integration

package windows

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
)

const markSecret = "name: enrol, secrets: [TOKEN], run: mark %TOKEN%"

// pipeSecret starts an `apply` of these steps, with TOKEN on standard input as PowerShell may send it.
func pipeSecret(v *wine.VM, e encoding.Encoding, token string, steps ...string) (wait func() wine.Result) {
	const file = `C:\ProgramData\settings.yaml`
	v.WriteFile(file, stepsForCmd(steps...))
	input, err := e.NewEncoder().String("secrets:\r\n  TOKEN: " + token + "\r\n")
	bed.Must(v.T, err)
	return v.Start(wine.Command{Program: v.Download(), Args: []string{"apply", file, "--protected", "-"}, Stdin: input})
}

func wantNoSecretOnDisk(v *wine.VM, c bed.Canaries) {
	v.T.Helper()
	home := v.Path(wine.Home)
	for _, path := range bed.FilesUnder(v.T, home) {
		if content, _ := os.ReadFile(filepath.Join(home, path)); c.InAnyEncoding(content) { // it may be a folder
			v.T.Errorf("%s has the secret", path)
		}
	}
}

func TestAPipedSecretOutlastsARebootUnderTheAgentsCertificate(t *testing.T) {
	t.Parallel()
	v, c := wine.NewVM(t), bed.NewCanaries()
	pipeSecret(v, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), c.Secret, "name: kernel, run: mark, reboot: after", markSecret)()
	v.AwaitMarks("kernel", c.Secret)
	v.AwaitIdle()
	wantNoSecretOnDisk(v, c)
}

func TestWithoutACertificateAPipedSecretEndsWithTheBootThoughItsFileStays(t *testing.T) {
	t.Parallel()
	v, c := wine.NewVM(t), bed.NewCanaries()
	v.RemoveCertificate(v.Tenant)
	apply := func() { wantResult(t, pipeSecret(v, unicode.UTF8BOM, c.Secret, markSecret)(), 0) }
	apply()
	v.WantCommand(0, "", "rerun", "enrol")
	v.WantMarks(c.Secret, c.Secret)
	v.AwaitIdle()
	wantNoSecretOnDisk(v, c)

	theCopy := func() string {
		copies, err := filepath.Glob(v.Path(wine.Home + `\run\*\lists\default\settings\*`))
		if err != nil || len(copies) != 1 {
			t.Fatalf("want one copy, got %v among %q", err, bed.FilesUnder(t, v.Path(wine.Home)))
		}
		return copies[0]
	}
	earlier := bed.ReadText(t, theCopy())
	v.Reboot()
	apply()
	v.WantCommand(0, "", "rerun", "enrol")
	v.AwaitIdle()
	bed.Must(t, os.WriteFile(theCopy(), []byte(earlier), 0o600))
	if got := v.Afterboot("rerun", "enrol"); got.Code == 0 {
		t.Errorf("the earlier boot's copy could be read:\n%s", got.Output)
	}
	v.WantMarks(c.Secret, c.Secret, c.Secret)
}
