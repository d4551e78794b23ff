//go:build integration

package carrier

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/sim"
)

const (
	handedOver  = "Handed over, not finished: "
	badChecksum = "The files do not have the checksum in their URL."
)

func TestTheFirstExampleNeedsNoVaultNorRebootAndAFailureCanBeRetried(t *testing.T) {
	t.Parallel()
	c := newCarried(t)
	c.Boot()
	c.metadata.RemoveSystemIdentity()
	c.clientID = bed.ExampleClientID
	first := bed.ReadText(t, carrierExample(t, "settings.yaml"))
	c.customScript(c.upload(bed.Settings{Public: first}))
	bed.Eventually(t, func() error {
		_, err := c.Try("grep '" + bed.ExampleClientID + ".*Identity not found' /probe/output")
		return err
	})
	c.assignIdentity()
	c.wantVerdict(0, "Succeeded: 2 ran, 0 skipped.")
	if got := c.Run("afterboot status >/dev/null && cat /etc/hello/greeting"); got != "Hello from Afterboot" || c.Boots() != 1 {
		t.Errorf("after %d boots the greeting is %q", c.Boots(), got)
	}

	t.Log("--blobs uploads a step's file, and the same URL deployed again retries only what failed.")
	blobs := t.TempDir()
	bed.Must(t, os.WriteFile(blobs+"/app.sh", []byte("test -e /probe/mended"), 0o600))
	folder := c.upload(bed.Settings{Public: first + "  - {name: app, run: sh app.sh, files: '" + carrierContainer + "/app.sh'}\n" +
		"managedIdentity: {clientId: " + c.clientID + "}\ncaCertificates: /etc/ssl/certs/ca-certificates.crt"}, "--blobs", blobs)
	if rendered := bed.ReadText(t, c.blob(folder+"/settings.json")); !strings.Contains(rendered, "sha256") {
		t.Errorf("the file is not pinned:\n%s", rendered)
	}
	c.customScript(folder)
	c.wantVerdict(1, `Step "app" failed (CommandFailed)`)
	c.WriteFile("/probe/mended", "")
	c.customScript(folder)
	c.wantVerdict(0, "Succeeded: 1 ran, 2 skipped.")
}

func TestCustomScriptCarriesARunThroughARebootUpdatesAndRemoval(t *testing.T) {
	t.Parallel()
	c := newCarried(t)
	c.vault.Set("enrol-token", "token")
	c.Boot()
	const steps = `steps:
- {name: boot, run: mark $ENROL_TOKEN, secrets: ENROL_TOKEN, when: everyBoot}
- {name: kernel, run: mark, reboot: after}
`
	first := c.upload(c.withVault(steps + "- {name: app, run: mark v1}"))
	c.customScript(first)
	c.wantVerdict(2, `Settings refused (SettingsInvalid): step "kernel" will need a reboot`)
	c.WantMarks()

	c.detach = true
	c.WriteFile("/probe/linger", "")
	c.customScript(first)
	c.wantVerdict(0, handedOver+"a reboot is due, which must not cut off "+customScriptName+".")
	c.awaitReport(report.Running, "waiting to reboot until "+customScriptName+" has finished")
	if c.Boots() != 1 {
		t.Fatal("the reboot has cut off the handler")
	}
	bed.Must(t, os.RemoveAll(c.Root+nspawn.LibDir+"/download"))
	bed.Must(t, os.Remove(c.ProbeFile("linger")))
	c.AwaitBoot(2)
	c.awaitReport(report.Succeeded)
	c.WantMarks("token", "kernel", "token", "v1")

	t.Log("An update, with another binary, repeats what changed and has the result.")
	c.detach = false
	newer := bed.ReadText(t, c.binaries+"/afterboot-linux-amd64") + "newer"
	c.publish(newer)
	folder := c.upload(c.withVault(steps + "- {name: app, run: mark v2}"))
	c.customScript(folder)
	c.wantVerdict(0, "Succeeded: 1 ran, 2 skipped.")
	if c.Run("tail -c 5 $(command -v afterboot)") != "newer" {
		t.Error("the newer binary has not taken over")
	}

	t.Log("One that is turned away takes the older folder with it, which a boot does not miss.")
	bed.Must(t, os.WriteFile(c.blob(folder+"/settings.json"), []byte(`{"steps": [{"name": "forged", "run": "mark"}]}`), 0o600))
	c.customScript(folder)
	c.wantVerdict(1, badChecksum)
	c.Reboot()
	c.AwaitMarks("token", "kernel", "token", "v1", "v2", "token")

	const traces = `find /etc /run /usr/bin /usr/local /var -iname '*afterboot*' -not -path '/var/lib/waagent/*'`
	if found := c.Run(traces); !bed.ContainsAll(found, "afterboot.service", "/usr/local/bin/afterboot", "/var/lib/afterboot", "/var/log/afterboot") {
		t.Fatalf("before removal there is only:\n%s", found)
	}
	if found := c.Run("afterboot remove >/dev/null; " + traces); found != "" {
		t.Errorf("removal left:\n%s", found)
	}
}

func TestRunCommandGetsAFailureAndARunOutlivesIt(t *testing.T) {
	t.Parallel()
	c := newCarried(t)
	c.assignIdentity()
	c.Boot()
	c.Run("mount -t tmpfs -o noexec tmpfs /tmp")
	c.runCommand(c.upload(bed.Settings{Public: "steps: [{name: noisy, run: 'seq 100000; echo the cause; exit 7'}]"}), 0)
	if output := c.wantVerdict(1, `Step "noisy" failed (CommandFailed)`); !strings.Contains(output, "the cause") || len(output) > 4096 {
		t.Errorf("the step's last words would not reach Azure:\n%s", output)
	}
	for _, request := range c.storage.Requests() {
		if request.Credential != sim.Token {
			t.Errorf("%s was read with the credential %q", request.Path, request.Credential)
		}
	}

	t.Log("Files that have changed in storage are refused, as is a binary that is not the release's.")
	forged := c.upload(bed.Settings{Public: "steps: [{name: a, run: mark}]"})
	bed.WriteProgram(t, c.blob(forged+"/afterboot"), "#!/bin/sh\nmark forged")
	c.runCommand(forged, 0)
	c.wantVerdict(1, badChecksum)
	bed.WriteProgram(t, c.binaries+"/afterboot-linux-arm64", "unlisted")
	if _, err := c.example("upload.sh", c.binaries+"/afterboot-linux-arm64", carrierExample(t, "settings.yaml"), carrierContainer); err == nil {
		t.Error("upload.sh took a binary that SHA256SUMS does not list")
	}

	t.Log("Neither the handler's time limit nor the end of its cgroup disturbs a step.")
	long := c.upload(bed.Settings{Public: "steps: [{name: long, run: 'mark begin; hold; mark end'}]"})
	c.runCommand(long, 1)
	c.wantVerdict(3, handedOver+runCommandName+" cannot be kept waiting any longer.")
	c.AwaitMarks("begin")
	c.runCommand(long, 0)
	bed.Eventually(t, func() error {
		_, err := c.Try("systemctl status handler3 | grep 'afterboot apply' && grep running /probe/output")
		return err
	})
	c.Run("systemctl kill --signal KILL handler3")
	c.Release()
	c.awaitReport(report.Succeeded)
	c.WantMarks("begin", "end")
	if bed.Exists(c.ProbeFile("exit3")) {
		t.Error("the handler was not killed, so this test proves nothing")
	}
}

func TestCloudInitCarriesTheExampleThroughAReboot(t *testing.T) {
	t.Parallel()
	c := newCarried(t)
	c.vault.Set("enrol-token", "token")
	c.assignIdentity()
	folder := c.upload(c.withVault(bed.ReadText(t, carrierExample(t, "secret-and-reboot.yaml")) + "managedIdentity: {clientId: " + c.clientID + "}"))
	userData := strings.NewReplacer("https://acct.blob.core.windows.net/hooks/CHECKSUM", folder, "=GUID", "="+c.clientID, "DETACH=false", "DETACH=true").
		Replace(bed.ReadText(t, carrierExample(t, "cloud-config.yaml")))
	c.enableCloudInit(userData + "  - code=$?; hold; mark exit$code\n")
	c.Boot()

	c.awaitReport(report.Running, "waiting for cloud-init to finish")
	c.Release()
	c.AwaitBoot(2)
	c.awaitReport(report.Succeeded)
	c.WantMarks("exit0")
	if output := bed.ReadText(t, c.Root+"/var/log/cloud-init-output.log"); !strings.Contains(output, handedOver+"what the run waits for may come only once cloud-init has gone on.") {
		t.Errorf("cloud-init's log lacks the hand-over:\n%s", output)
	}
	if got := c.Run("cat /etc/app-token; ls -d /run/app /var/lib/apply.* 2>/dev/null || true"); got != "token\n/run/app" {
		t.Errorf("the steps and the script left %q", got)
	}
}

// The runner cannot start during bootcmd, and a script in the background has no cloud-init among its ancestors.
func TestARebootWaitsForCloudInitWhereverThatCalledFrom(t *testing.T) {
	t.Parallel()
	for name, userData := range map[string]string{
		"bootcmd":        "bootcmd: ['cloud-init-per once apply /opt/afterboot apply --detach /opt/settings.yaml']\nruncmd: ['hold; mark cloud-init']",
		"the background": "runcmd: ['((sleep 0.1; exec /opt/afterboot apply --detach /opt/settings.yaml) &); hold; mark cloud-init']",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCarried(t)
			bed.WriteProgram(t, c.Root+"/opt/afterboot", bed.ReadText(t, c.tools+"/afterboot"))
			c.WriteFile("/opt/settings.yaml", "steps: [{name: kernel, run: mark, reboot: after}, {name: last, run: mark}]")
			c.enableCloudInit("#cloud-config\n" + userData)
			c.Boot()
			c.awaitReport(report.Running, "waiting to reboot until cloud-init has finished")
			c.Release()
			c.AwaitMarks("kernel", "cloud-init", "last")
			if output := bed.ReadText(t, c.Root+"/var/log/cloud-init-output.log"); c.Boots() != 2 || !strings.Contains(output, handedOver) {
				t.Errorf("after %d boots cloud-init's log has:\n%s", c.Boots(), output)
			}
		})
	}
}

func TestBootcmdIsRefusedUnlessItDetaches(t *testing.T) {
	t.Parallel()
	c := newCarried(t)
	bed.WriteProgram(t, c.Root+"/opt/afterboot", bed.ReadText(t, c.tools+"/afterboot"))
	c.WriteFile("/opt/settings.yaml", "steps: [{name: only, run: mark}]")
	c.enableCloudInit("#cloud-config\nbootcmd: ['/opt/afterboot apply /opt/settings.yaml || /usr/local/bin/mark exit$?']")
	c.Boot()
	c.WantMarks("exit2")
	if bed.Exists(c.Root + "/var/lib/afterboot/work") {
		t.Error("the settings were taken")
	}
}

// `cloud-init schema` knows nothing of boothooks, so cloud-init has to run this one.
func TestCloudInitRunsTheImagesBoothook(t *testing.T) {
	t.Parallel()
	c := newCarried(t)
	bed.Must(t, os.Mkdir(c.Root+"/opt/bin", 0o755))
	bed.WriteProgram(t, c.Root+"/opt/bin/afterboot", bed.ReadText(t, c.tools+"/afterboot"))
	c.enableCloudInit(bed.ImageExample(t, "cloud-boothook"))
	c.Boot()
	c.awaitReport(report.Pending, `"held": true`)
}

func TestEveryCloudConfigPassesCloudInitsSchema(t *testing.T) {
	t.Parallel()
	check := func(path string) (string, error) {
		output, err := exec.Command(filepath.Join(bed.Component(t, "cloud-init"), "bin", "schema"), "--config-file", path).CombinedOutput()
		return string(output), err
	}
	examples, checked := filepath.Join(bed.Checkout(t), "examples"), 0
	for _, name := range bed.FilesUnder(t, examples) {
		path := filepath.Join(examples, name)
		// A misspelled first line must not hide a file.
		if text, _ := os.ReadFile(path); strings.HasPrefix(string(text), "#cloud-config") || strings.Contains(string(text), "\nruncmd:") {
			checked++
			if output, err := check(path); err != nil || !strings.Contains(output, "Valid cloud-config") {
				t.Errorf("%s: %v: %s", name, err, output)
			}
		}
	}
	if checked == 0 {
		t.Error("examples/ has no cloud-config")
	}

	misspelled := filepath.Join(t.TempDir(), "cloud-config.yaml")
	bed.Must(t, os.WriteFile(misspelled, []byte(strings.Replace(bed.ReadText(t, carrierExample(t, "cloud-config.yaml")), "permissions:", "rights:", 1)), 0o600))
	if output, err := check(misspelled); err == nil || !strings.Contains(output, "rights") {
		t.Errorf("a misspelled key gives %v: %s", err, output)
	}
}

// The templates load apply.sh, which custom data cannot.
func TestTheCloudConfigHoldsTheCarriersScript(t *testing.T) {
	t.Parallel()
	read := func(name string) string { return bed.ReadText(t, carrierExample(t, name)) }
	if !strings.Contains(strings.ReplaceAll(read("cloud-config.yaml"), "\n      ", "\n"), "\n"+read("apply.sh")) {
		t.Error("cloud-config.yaml does not hold apply.sh")
	}
}
