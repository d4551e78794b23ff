//go:build integration

package carrier

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/sim"
)

const (
	carrierContainer = "https://afterboottest.blob.core.windows.net/hooks"
	customScriptName = "Microsoft.Azure.Extensions.CustomScript"
	runCommandName   = "Microsoft.CPlat.Core.RunCommandHandlerLinux"

	// azStandIn uploads into $BLOBS, and prints the protected settings of an extension.
	azStandIn = `#!/bin/bash -eu
declare -A option
while (($#)); do option[$1]=${2:-}; shift; done
if [ "${option[--protected-settings]:-}" = @- ]; then exec cat; fi
folder=$BLOBS/${option[--destination]##*/}/${option[--destination-path]:-}
mkdir -p "$folder"
cp -r "${option[--source]}"/* "$folder"
`
	// handlerStandIn does what Custom Script and Run Command do with a command. It stays in its own folder
	// while that runs in the download folder, then clears the older ones, and reports. Then it stays for as
	// long as the test says, like a handler that is slow to end. Its command comes through a named pipe, and so is on no disk.
	handlerStandIn = `#!/bin/sh
downloads=/var/lib/waagent/download
(cd "$downloads/$ConfigSequenceNumber" && exec sh -c "$(cat /probe/command$ConfigSequenceNumber)") >/probe/output 2>&1 </dev/null
code=$?
find "$downloads" -mindepth 1 -maxdepth 1 ! -name "$ConfigSequenceNumber" -exec rm -r {} +
echo "$code" >"/probe/exit$ConfigSequenceNumber"
while [ -e /probe/linger ]; do sleep 0.05; done
`
)

func carrierExample(t *testing.T, name string) string {
	return filepath.Join(bed.Checkout(t), "examples", "carrier", name)
}

// carried is a guest with curl and cloud-init but no Afterboot, and the Azure that the examples need around it.
type carried struct {
	nspawn.VM
	metadata  *sim.Metadata
	clientID  string // of the identity that the examples are to name
	detach    bool   // whether the examples are to pass --detach
	list      string // that the examples are to name
	protected string // the file with the protected settings that the examples are to bring
	vault     *sim.Vault
	storage   *sim.Storage
	blobs     string
	binaries  string // has the binary and SHA256SUMS
	tools     string // has afterboot and az, as on the computer that deploys
	sequence  int
}

func newCarried(t *testing.T) *carried {
	metadata, binary := sim.NewMetadata(), bed.Binary(t)
	c := &carried{
		VM:       nspawn.NewVM(t, filepath.Join(bed.Component(t, "cloud-init"), "root")),
		metadata: metadata, vault: sim.NewVault(metadata), blobs: t.TempDir(), binaries: t.TempDir(), tools: filepath.Dir(binary), sequence: -1,
	}
	c.storage = sim.NewStorage(os.DirFS(c.blobs), metadata)
	bed.WriteProgram(t, filepath.Join(c.tools, "az"), azStandIn)
	c.publish(bed.ReadText(t, binary))

	authority, err := sim.NewAuthority()
	bed.Must(t, err)
	azure := http.NewServeMux()
	azure.Handle("/secrets/", c.vault)
	azure.Handle("/", c.storage)
	proxy := sim.NewProxy(sim.ProxyConfig{Authority: authority, Handler: azure, Serves: func(*url.URL) bool { return true }})
	t.Cleanup(proxy.Close)
	imds := httptest.NewServer(metadata)
	t.Cleanup(imds.Close)
	c.WriteFile("/etc/ssl/certs/ca-certificates.crt", string(authority.PEM()))
	c.WriteFile("/etc/systemd/system.conf.d/test.conf", fmt.Sprintf("[Manager]\nDefaultEnvironment=https_proxy=%s "+
		"AFTERBOOT_METADATA_ENDPOINT=%[2]s AFTERBOOT_WIRESERVER_ENDPOINT=%[2]s AFTERBOOT_HOSTPLUGIN_ENDPOINT=%[2]s\n", proxy.URL, imds.URL))
	c.WriteFile("/etc/waagent.conf", "Extensions.GoalStatePeriod=0\n") // so that no test waits for an upload
	t.Cleanup(func() {
		for _, name := range []string{"/probe/output", "/var/log/cloud-init-output.log", "/var/log/afterboot/runner.log"} {
			if log, err := os.ReadFile(c.Root + name); err == nil && t.Failed() {
				t.Logf("the end of %s:\n%s", name, log[max(0, len(log)-3000):])
			}
		}
	})
	return c
}

// assignIdentity gives the VM two user-assigned identities, so that the examples must name theirs.
func (c *carried) assignIdentity() {
	c.metadata.RemoveSystemIdentity()
	c.metadata.Assign(sim.Identity{})
	c.clientID = c.metadata.Assign(sim.Identity{ClientID: bed.ExampleClientID}).ClientID
}

// publish makes a release of this binary.
func (c *carried) publish(binary string) {
	bed.Must(c.T, os.WriteFile(filepath.Join(c.binaries, "afterboot-linux-amd64"), []byte(binary), 0o644))
	sums := fmt.Sprintf("%x  afterboot-linux-amd64\n", sha256.Sum256([]byte(binary)))
	bed.Must(c.T, os.WriteFile(filepath.Join(c.binaries, "SHA256SUMS"), []byte(sums), 0o644))
}

// example runs a script of examples/carrier on the computer that deploys.
func (c *carried) example(name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(carrierExample(c.T, name), args...)
	cmd.Env, cmd.Stderr = []string{"PATH=" + c.tools + ":/usr/bin:/bin", "BLOBS=" + c.blobs, "CLIENT_ID=" + c.clientID, "TMPDIR=" + c.T.TempDir()}, &stderr
	cmd.Env = append(cmd.Env, c.detachVariable(), "LIST="+c.list)
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", name, err, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

// upload returns the URL of a folder with these settings. The flags are upload.sh's.
func (c *carried) upload(s bed.Settings, flags ...string) string {
	c.T.Helper()
	dir := c.T.TempDir()
	bed.Must(c.T, os.WriteFile(dir+"/settings.yaml", []byte(s.Public), 0o600))
	args := slices.Concat(flags, []string{c.binaries + "/afterboot-linux-amd64", dir + "/settings.yaml"})
	if s.Protected != "" {
		bed.Must(c.T, os.WriteFile(dir+"/protected.yaml", []byte(s.Protected), 0o600))
		args = append(args, dir+"/protected.yaml")
	}
	folder, err := c.example("upload.sh", append(args, carrierContainer)...)
	bed.Must(c.T, err)
	return folder
}

// withVault gives settings a Key Vault reference.
func (c *carried) withVault(public string) bed.Settings {
	return bed.Settings{Public: public, Protected: `secrets: {ENROL_TOKEN: {keyVault: "https://contoso.vault.azure.net/secrets/enrol-token"}}`}
}

// blob is where the stand-in keeps the blob with this URL.
func (c *carried) blob(uri string) string {
	return filepath.Join(c.blobs, "hooks", strings.TrimPrefix(uri, carrierContainer))
}

// customScript deploys a folder with the example for Custom Script.
func (c *carried) customScript(folder string) {
	c.T.Helper()
	text, err := c.example("custom-script.sh", "group", "vm", folder, c.protected)
	bed.Must(c.T, err)
	var given struct{ CommandToExecute string }
	bed.Must(c.T, json.Unmarshal([]byte(text), &given))
	c.handle(customScriptName, given.CommandToExecute, nil)
}

// runCommand deploys a folder with the script and the parameter of the example for Run Command.
func (c *carried) runCommand(folder string, timeoutInSeconds int) {
	c.T.Helper()
	c.WriteFile(fmt.Sprintf("%s/%s-1.0/config/afterboot.%d.settings", nspawn.LibDir, runCommandName, c.sequence+1),
		string(bed.Settings{Public: "timeoutInSeconds: " + strconv.Itoa(timeoutInSeconds)}.File(c.T, nil)))
	c.handle(runCommandName, "export PROTECTED="+c.protectedParameter()+"; exec ./script.sh", map[string]string{"script.sh": bed.ReadText(c.T, carrierExample(c.T, "apply.sh"))},
		"ConfigExtensionName=afterboot", "FOLDER_URL="+folder, "CLIENT_ID="+c.clientID, "LIST="+c.list, c.detachVariable())
}

func (c *carried) detachVariable() string {
	if c.detach {
		return "DETACH=true"
	}
	return "DETACH="
}

// handle starts a handler under the next sequence number as the guest agent does, in the cgroup of handlerN.service.
func (c *carried) handle(name, command string, files map[string]string, env ...string) {
	c.T.Helper()
	c.sequence++
	handler, download := nspawn.LibDir+"/"+name+"-1.0", fmt.Sprintf("%s%s/download/%d", c.Root, nspawn.LibDir, c.sequence)
	bed.Must(c.T, os.MkdirAll(download, 0o700))
	for name, content := range files {
		bed.WriteProgram(c.T, filepath.Join(download, name), content)
	}
	c.WriteFile(handler+"/handler", handlerStandIn)
	pipe := c.ProbeFile("command" + strconv.Itoa(c.sequence))
	bed.Must(c.T, syscall.Mkfifo(pipe, 0o600))
	env = append(env, "AZURE_GUEST_AGENT_EXTENSION_PATH="+handler, "ConfigSequenceNumber="+strconv.Itoa(c.sequence))
	c.Run(fmt.Sprintf("systemd-run --unit handler%d --working-directory %s -E %s sh handler", c.sequence, handler, strings.Join(env, " -E ")))
	bed.Must(c.T, os.WriteFile(pipe, []byte(command), 0o600))
}

// wantVerdict waits for the latest handler's command, and checks its exit code and the start of its last line.
func (c *carried) wantVerdict(code int, verdict string) (output string) {
	c.T.Helper()
	var got []byte
	bed.Eventually(c.T, func() (err error) {
		if got, err = os.ReadFile(c.ProbeFile("exit" + strconv.Itoa(c.sequence))); err == nil && len(got) == 0 {
			err = os.ErrNotExist
		}
		return err
	})
	output = strings.TrimSpace(bed.ReadText(c.T, c.ProbeFile("output")))
	if last := output[strings.LastIndexByte(output, '\n')+1:]; string(got) != fmt.Sprintln(code) || !strings.HasPrefix(last, verdict) || strings.ContainsAny(output, "\r\x1b") {
		c.T.Fatalf("want exit code %d and, in plain text, the last line %q; got %sand:\n%s", code, verdict, got, output)
	}
	return output
}

// awaitReport waits until `afterboot status`, as found on PATH, has this state and these phrases.
func (c *carried) awaitReport(state report.State, phrases ...string) {
	c.T.Helper()
	bed.Eventually(c.T, func() error {
		text, _ := c.Try("afterboot status --json")
		var r report.Report
		if json.Unmarshal([]byte(text), &r) != nil || r.State != state || !bed.ContainsAll(text, phrases...) {
			return fmt.Errorf("want %s with %q, but the status is %s", state, phrases, text)
		}
		return nil
	})
}

// enableCloudInit has the real cloud-init take this user data at boot. It knows no
// source but a folder on the disk, and has only the modules that run what it is given.
func (c *carried) enableCloudInit(userData string) {
	c.WriteFile("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: guest\n")
	c.WriteFile("/var/lib/cloud/seed/nocloud/user-data", userData)
	c.WriteFile("/etc/cloud/cloud.cfg", `datasource_list: [NoCloud]
network: {config: disabled}
preserve_hostname: true
cloud_init_modules: [bootcmd, write-files, runcmd]
cloud_final_modules: [scripts-user]
system_info: {distro: debian}
`)
	c.WriteFile(nspawn.UnitsDir+"cloud-config.service.d/test.conf", "[Unit]\nConditionPathExists=!/\n") // it would have nothing to do
	bed.Must(c.T, os.Mkdir(c.Root+nspawn.UnitsDir+"cloud-init.target.wants", 0o755))
	for _, unit := range []string{"cloud-init-local.service", "cloud-init.service", "cloud-final.service"} {
		bed.Must(c.T, os.Symlink("/lib/systemd/system/"+unit, c.Root+nspawn.UnitsDir+"cloud-init.target.wants/"+unit))
	}
}
