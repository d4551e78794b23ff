//go:build integration

package carrier

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestAnUploadLeavesWhatOlderSettingsPin(t *testing.T) {
	t.Parallel()
	const (
		trust = "caCertificates: /etc/ssl/certs/ca-certificates.crt\n"
		steps = "- {name: app, run: 'sh \"my app.sh\"', files: '" + carrierContainer + "/web/my%20app.sh'}\n" +
			"- {name: same, run: sh same.sh, env: {VERSION: 1.10}, files: '" + carrierContainer + "/same.sh'}\n"
	)
	for name, public := range map[string]string{
		"steps":     trust + "steps:\n" + steps,
		"stepsFrom": trust + "stepsFrom: " + carrierContainer + "/list.yaml",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCarried(t)
			c.Boot()
			blobs := t.TempDir()
			bed.Must(t, os.Mkdir(filepath.Join(blobs, "web"), 0o755))
			upload := func(version string) string {
				for path, content := range map[string]string{"web/my app.sh": "mark " + version, "same.sh": "mark $VERSION", "list.yaml": steps} {
					bed.Must(t, os.WriteFile(filepath.Join(blobs, path), []byte(content), 0o600))
				}
				return c.upload(bed.Settings{Public: public}, "--blobs", blobs)
			}
			older := upload("older")
			newer := upload("newer")

			c.customScript(older)
			c.wantVerdict(0, "Succeeded: 2 ran, 0 skipped.")
			c.customScript(newer)
			c.wantVerdict(0, "Succeeded: 1 ran, 1 skipped.")
			c.WantMarks("older", "1.10", "newer")

			t.Log("A file has the same fingerprint under its plain URL.")
			bed.Must(t, os.CopyFS(filepath.Join(c.blobs, "hooks"), os.DirFS(blobs)))
			c.customScript(c.upload(bed.Settings{Public: public}))
			c.wantVerdict(0, "Succeeded: 0 ran, 2 skipped.")
		})
	}
}

func TestAnUploadRefusesFilesThatItCannotPin(t *testing.T) {
	t.Parallel()
	c := newCarried(t)
	dir := t.TempDir()
	bed.Must(t, os.WriteFile(dir+"/job.sh", nil, 0o600))
	bed.Must(t, os.WriteFile(dir+"/settings.yaml", []byte("{commandToExecute: sh job.sh, fileUris: '"+carrierContainer+"/job.sh'}"), 0o600))
	_, err := c.example("upload.sh", "--blobs", dir, c.binaries+"/afterboot-linux-amd64", dir+"/settings.yaml", carrierContainer)
	if err == nil || !strings.Contains(err.Error(), "fileUris[0]: cannot be stored under its hash") {
		t.Errorf("the answer is: %v", err)
	}
}
