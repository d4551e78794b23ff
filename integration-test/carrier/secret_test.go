//go:build integration

package carrier

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/integration-test/bed/waagent"
	"github.com/afterboot/afterboot/internal/report"
)

// secret is a canary, in the forms in which it travels.
type secret struct{ bed.Canaries }

// markSecret prints the secret, and marks a hash of it.
const markSecret = `secrets: TOKEN, run: 'echo "$TOKEN"; mark $(printf %s "$TOKEN" | sha256sum | cut -c1-8)'`

func (s secret) mark() string      { return fmt.Sprintf("%x", sha256.Sum256([]byte(s.Secret)))[:8] }
func (s secret) protected() string { return "secrets: {TOKEN: " + s.Secret + "}" }

// piped returns a command that pipes the secret to another, and has it in a variable too.
func (s secret) piped(command string) string {
	return "export AFTERBOOT_SECRET='" + s.protected() + `'; exec sh -c 'printf %s "$AFTERBOOT_SECRET" | ` + command + "'"
}

// onDisk lists the files that hold the secret, of all that the guest's disk has been given since it was an image.
func (s secret) onDisk(c *carried) (found []string) {
	for _, path := range bed.FilesUnder(c.T, c.Written) {
		if info, err := os.Lstat(filepath.Join(c.Written, path)); err != nil || !info.Mode().IsRegular() {
			continue
		}
		content, _ := os.ReadFile(filepath.Join(c.Written, path)) // it may have gone since
		if s.InAnyEncoding(content) {
			found = append(found, path)
		}
	}
	return found
}

// wantHidden looks at the disk, the journal, the status, the logs and every process's arguments.
func (s secret) wantHidden(c *carried) {
	c.T.Helper()
	if found := s.onDisk(c); len(found) > 0 {
		c.T.Errorf("the secret is in %q", found)
	}
	shown := c.Run("set +e; journalctl --all; afterboot status --all --json; afterboot logs; cat /proc/[0-9]*/cmdline; true")
	if s.InAnyEncoding([]byte(shown)) || !bed.ContainsAll(shown, "afterboot.service", "[redacted]") {
		c.T.Errorf("want a redacted secret, and no other, in:\n%s", shown)
	}
}

// withAgentsCertificates gives the guest the files that the real guest agent makes of a goal state's certificates.
func (c *carried) withAgentsCertificates() {
	agent := waagent.NewVM(c.T)
	agent.Agent.Poll()
	agent.Agent.Stop()
	for _, pattern := range []string{"*.crt", "*.prv", "Transport*.pem"} {
		paths, _ := filepath.Glob(agent.Machine.Path(waagent.LibDir, pattern))
		if len(paths) == 0 {
			c.T.Fatalf("the agent has written no %s", pattern)
		}
		for _, path := range paths {
			c.WriteFile(nspawn.LibDir+"/"+filepath.Base(path), bed.ReadText(c.T, path))
		}
	}
}

func TestASecretFromEitherExtensionOutlastsARebootAndIsNeverOnTheDisk(t *testing.T) {
	t.Parallel()
	c := newCarried(t)
	c.withAgentsCertificates()
	c.Boot()
	first, second := secret{bed.NewCanaries()}, secret{bed.NewCanaries()}
	const bootStep = "steps:\n- {name: boot, when: everyBoot, " + markSecret + "}\n"

	c.list = "edr"
	folder := c.uploadWithSecret(bed.Settings{Public: bootStep, Protected: second.protected()})
	c.runCommand(folder, 0)
	c.wantVerdict(0, "Succeeded: 1 ran, 0 skipped.")
	c.runCommand(c.upload(bed.Settings{Public: "steps: [{name: unchecked, run: mark}]"}), 0)
	c.wantVerdict(2, "To deploy a folder with protected settings, upload it with --protected-out.")
	c.protected = ""
	c.runCommand(folder, 0)
	c.wantVerdict(2, "This folder was uploaded with --protected-out.")

	c.list = ""
	c.detach = true
	steps := bootStep + "- {name: kernel, run: mark; hold, reboot: after}\n- {name: last, " + markSecret + "}"
	c.customScript(c.uploadWithSecret(bed.Settings{Public: steps, Protected: first.protected()}))
	c.AwaitMarks(second.mark(), first.mark(), "kernel")
	first.wantHidden(c)
	c.Run("rm /var/lib/waagent/Transport*") // the agent makes others at each start
	c.Release()
	c.AwaitBoot(2)
	c.awaitReport(report.Succeeded)
	c.Run("afterboot status --wait --name edr")
	got := c.Marks()[3:] // the lists boot side by side
	want := []string{first.mark(), first.mark(), second.mark()}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("after the reboot the steps marked %q, want %q", got, want)
	}
	first.wantHidden(c)
	second.wantHidden(c)
	if found := first.InFiles(t, c.blobs); len(found) > 0 {
		t.Errorf("the secret was uploaded in %q", found)
	}

	t.Log("Without the agent's key, the state opens nothing.")
	if output, _ := c.Try("rm /var/lib/waagent/*.prv; afterboot rerun last"); !strings.Contains(output, "(SecretsGone)") {
		t.Errorf("rerun says: %s", output)
	}

	t.Log("The scan finds a secret that a step lets out.")
	c.WriteFile("/opt/leak.yaml", `steps:
- name: leak
  secrets: TOKEN
  run: |
    mkdir /srv/leak; cd /srv/leak
    echo "$TOKEN" >plain
    printf %s "$TOKEN" | od -An -v -tx1 | tr -d ' ' >hex
    printf %s "$TOKEN" | iconv -t UTF-16BE >wide
    for pad in a ab abc; do printf '%50s%s' '' "$pad$TOKEN" | base64 >base64-$pad; done`)
	c.handle(customScriptName, first.piped("afterboot apply /opt/leak.yaml --name leak --protected -"), nil)
	c.wantVerdict(0, "Succeeded: 1 ran")
	if found := first.onDisk(c); len(found) != 6 {
		t.Errorf("of six files in /srv/leak the scan finds %q", found)
	}
}

func TestWithoutACertificateASecretIsInMemoryUntilItIsBroughtAgain(t *testing.T) {
	t.Parallel()
	c := newCarried(t)
	bed.WriteProgram(t, c.Root+"/opt/afterboot", bed.ReadText(t, c.tools+"/afterboot"))
	c.WriteFile("/opt/pod.yaml", "steps: [{name: boot, when: everyBoot, "+markSecret+"}]")
	c.WriteFile("/opt/hand.yaml", "steps: [{name: kernel, run: mark, reboot: after}, {name: last, "+markSecret+"}]")
	c.Boot()
	s := secret{bed.NewCanaries()}
	call := func(arguments string) {
		c.handle(customScriptName, s.piped("/opt/afterboot apply --protected - "+arguments), nil)
	}
	const (
		byPod    = "/opt/pod.yaml --carrier pod --deployment 1"
		byPerson = "/opt/hand.yaml --carrier none --name hand"
	)

	t.Log("An extension does not come back, so its reboot is refused even with --detach.")
	call("/opt/hand.yaml --detach")
	c.wantVerdict(2, `Settings refused (SettingsInvalid): step "kernel" can reboot the machine`)

	call(byPod)
	c.wantVerdict(0, "Succeeded: 1 ran")
	s.wantHidden(c)
	if modes := c.Run("stat -c '%a %U' /run/afterboot/lists/default/settings /run/afterboot/lists/default/settings/*"); modes != "700 root\n600 root" {
		t.Errorf("the copy and its folder have %q", modes)
	}

	call(byPerson)
	c.AwaitBoot(2)
	c.awaitReport(report.Succeeded, `"bootStepsLeft": true`, "waiting for the protected settings")
	if output, _ := c.Try("afterboot status --wait --name hand"); !bed.ContainsAll(output, "Failed (SecretsGone)", "Repeat the same `afterboot apply") {
		t.Errorf("the person is told: %s", output)
	}
	c.WantMarks(s.mark(), "kernel")

	call(byPod)
	c.wantVerdict(0, "Succeeded: 1 ran")
	c.WantMarks(s.mark(), "kernel", s.mark())
	call(byPerson)
	c.wantVerdict(0, "Succeeded: 2 ran")
	c.WantMarks(s.mark(), "kernel", s.mark(), s.mark())
	s.wantHidden(c)
}

// uploadWithSecret is upload for protected settings that the next carrier is to bring.
func (c *carried) uploadWithSecret(s bed.Settings) string {
	c.T.Helper()
	c.protected = filepath.Join(c.T.TempDir(), "protected.json")
	return c.upload(s, "--protected-out", c.protected)
}

// protectedParameter is what run-command.bicep makes of those settings.
func (c *carried) protectedParameter() string {
	if c.protected == "" {
		return ""
	}
	return base64.StdEncoding.EncodeToString([]byte(bed.ReadText(c.T, c.protected)))
}
