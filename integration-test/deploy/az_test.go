//go:build integration

package deploy

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// shell runs the example scripts with the packaged afterboot, and with testdata/az.sh for az.
type shell struct {
	t           *testing.T
	bin, record string
}

func newShell(t *testing.T) shell {
	t.Helper()
	bin := t.TempDir()
	bed.Must(t, os.Symlink(packaged(t), filepath.Join(bin, "afterboot")))
	bed.WriteProgram(t, filepath.Join(bin, "az"), read(t, "testdata/az.sh"))
	return shell{t, bin, t.TempDir()}
}

// run runs a script of examples/, and returns the arguments of each call to az too.
func (s shell) run(env []string, script string, args ...string) (outcome, [][]string) {
	s.t.Helper()
	record, temp := write(s.t, s.record, "calls", ""), filepath.Join(s.t.TempDir(), "with a space")
	bed.Must(s.t, os.Mkdir(temp, 0o755))
	all := []string{"PATH=" + s.bin + ":/usr/bin:/bin", "AZ_RECORD=" + s.record, "TMPDIR=" + temp}
	for _, name := range []string{"PUBLISHER", "STORAGE_ACCOUNT", "KEY_VAULT"} {
		all = append(all, name+"="+parameter(s.t, name))
	}
	o := run(s.t, append(all, env...), inCheckout(s.t, "examples/"+script), args...)
	if err := os.Remove(temp); err != nil {
		s.t.Errorf("%s left files behind, which may hold secrets: %v", script, err)
	}
	var calls [][]string
	for line := range strings.Lines(read(s.t, record)) {
		calls = append(calls, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return o, calls
}

const hooksURL = "https://acct.blob.core.windows.net/hooks"

// releaseOf returns the path of a small binary that has its checksum beside it.
func releaseOf(t *testing.T) string { return releaseNamed(t, "afterboot-linux-amd64") }

func windowsReleaseOf(t *testing.T) string { return releaseNamed(t, "afterboot-windows-amd64.exe") }

func releaseNamed(t *testing.T, name string) string {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, "SHA256SUMS", fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte("binary")), name))
	return write(t, dir, name, "binary")
}

// plainly joins a call's arguments, with names for those that are long or differ from run to run.
func plainly(call []string) string {
	line := strings.ReplaceAll(strings.Join(call, "|"), "|--output|none", "")
	for pattern, name := range map[string]string{`[^|]*/tmp\.\w+`: "TEMPORARY", `[0-9a-f]{64}`: "CHECKSUM"} {
		line = regexp.MustCompile(pattern).ReplaceAllString(line, name)
	}
	return line
}

// scriptCase is one way to call a script, and the calls that must follow which grant or deploy something.
type scriptCase struct {
	script          string
	env, args, want []string
}

func scriptCases(t *testing.T) []scriptCase {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "with a space")
	bed.Must(t, os.Mkdir(dir, 0o755))
	public := write(t, dir, "settings.yaml", read(t, inCheckout(t, "examples/deploy/az/settings.yaml")))
	protected := write(t, dir, "protected.yaml", "secrets: {ENROL_TOKEN: "+parameter(t, "enrolToken")+"}")
	const (
		providers = "/subscriptions/SUBSCRIPTION/resourceGroups/group/providers/"
		assignee  = "--assignee-object-id|22222222-2222-2222-2222-222222222222|--assignee-principal-type|ServicePrincipal"
		reader    = "role|assignment|create|--role|" + readerName + "|--scope|" + providers + hooksScope + "|" + assignee
		secret    = "role|assignment|create|--role|Key Vault Secrets User|--scope|" + providers + "Microsoft.KeyVault/vaults/contoso/secrets/enrol-token|" + assignee
		writer    = "role|assignment|create|--role|Storage Blob Data Contributor|--scope|" + providers + hooksScope + "|--assignee-object-id|"
		container = "storage|container-rm|create|--storage-account|" + providers + "Microsoft.Storage/storageAccounts/acct|--name|hooks"
		upload    = "storage|blob|upload-batch|--auth-mode|login|--destination|" + hooksURL + "|--overwrite|--source|"
		extension = "--publisher|Contoso.Platform|--name|Afterboot|--version|0.2|--settings|settings.json|--protected-settings|protected.json"
	)
	scaleSet := []string{
		"vmss|identity|assign|--resource-group|group|--name|pool", reader,
		"vmss|extension|set|--resource-group|group|--vmss-name|pool|" + extension,
	}
	return []scriptCase{
		{"deploy/az/vm.sh", []string{"FORCE_UPDATE=1"}, []string{"group", "web", public, protected}, []string{
			"vm|identity|assign|--resource-group|group|--name|web", reader,
			"vm|extension|set|--resource-group|group|--vm-name|web|" + extension + "|--force-update",
		}},
		{"deploy/az/scale-set.sh", nil, []string{"group", "pool", public, protected}, scaleSet},
		{"deploy/az/scale-set.sh", []string{"FORCE_UPDATE=1"}, []string{"group", "pool", public, protected, "bootstrap", "monitor"}, []string{
			scaleSet[0], scaleSet[1], scaleSet[2] + "|--force-update|--provision-after-extensions|bootstrap|monitor",
		}},
		{"deploy/cluster-api/identity.sh", nil, []string{"group", "nodes"}, []string{
			"identity|create|--resource-group|group|--name|nodes|--query|principalId|--output|tsv", reader,
			secret,
		}},
		{"carrier/setup.sh", []string{"KEY_VAULT="}, []string{"acct", "group", "web"}, []string{
			"vm|identity|assign|--resource-group|group|--name|web", container, writer + "33333333-3333-3333-3333-333333333333|--assignee-principal-type|User", reader,
		}},
		{"carrier/setup.sh", []string{"CLIENT_ID=11111111-1111-1111-1111-111111111111", "UPLOADER_ID=pipeline"}, []string{"acct"}, []string{
			container, writer + "pipeline|--assignee-principal-type|ServicePrincipal", reader, secret,
		}},
		{"carrier/upload.sh", nil, []string{"--blobs", dir, releaseOf(t), inCheckout(t, "examples/carrier/settings.yaml"), hooksURL}, []string{
			upload + "TEMPORARY/folder|--destination-path|CHECKSUM",
		}},
		{"carrier/custom-script.sh", nil, []string{"group", "web", parameter(t, "folderUrl"), protected}, []string{
			"vm|extension|set|--resource-group|group|--vm-name|web|--publisher|Microsoft.Azure.Extensions|--name|CustomScript|--version|2.1|--settings|{}|--protected-settings|@-|--force-update",
		}},
		{"carrier/custom-script-windows.sh", nil, []string{"group", "web", parameter(t, "folderUrl")}, []string{
			"vm|extension|set|--resource-group|group|--vm-name|web|--publisher|Microsoft.Compute|--name|CustomScriptExtension|--version|1.10|--settings|{}|--protected-settings|@-|--force-update",
		}},
	}
}

func TestTheScriptsGrantTheLeastAndPutNoSecretOnACommandLine(t *testing.T) {
	t.Parallel()
	v, cases := newValidator(t), scriptCases(t)
	for _, path := range append(find(t, "examples/deploy", ".sh"), find(t, "examples/carrier", ".sh")...) {
		if path != "examples/carrier/apply.sh" && !slices.ContainsFunc(cases, func(c scriptCase) bool { return path == "examples/"+c.script }) {
			t.Errorf("scriptCases lacks %s", path)
		}
	}
	for _, c := range cases {
		s := newShell(t)
		o, calls := s.run(c.env, c.script, c.args...)
		if all := o.must(t) + o.stderr + encode(t, calls); strings.Contains(all, parameter(t, "enrolToken")) {
			t.Errorf("%s shows the secret: %s", c.script, all)
		}
		var changes []string
		for _, call := range calls {
			if !slices.Contains(call, "show") && !slices.Contains(call, "list") {
				changes = append(changes, plainly(call))
			}
		}
		if d := cmp.Diff(c.want, changes); d != "" {
			t.Errorf("%s: %s", c.script, d)
		}
		if c.script == "carrier/custom-script.sh" {
			sent := read(t, filepath.Join(s.record, "input.json"))
			if err := v.check(t, sections{"{}", sent}); err != nil || !strings.Contains(sent, base64.StdEncoding.EncodeToString([]byte(read(t, c.args[3])))) {
				t.Errorf("%s sent %s: %v", c.script, sent, err)
			}
		}
		if strings.HasPrefix(c.script, "deploy/az/") {
			sent := sections{read(t, filepath.Join(s.record, "settings.json")), read(t, filepath.Join(s.record, "protected.json"))}
			if err := v.check(t, sent); err != nil || !json.Valid([]byte(sent.public)) || !strings.Contains(sent.protected, parameter(t, "enrolToken")) {
				t.Errorf("%s sent %s: %v", c.script, sent, err)
			}
		}
	}
}

// probe is the call that setup.sh repeats until the uploader's role works.
const probe = "storage blob list"

func TestSetupWaitsForTheUploadersRole(t *testing.T) {
	t.Parallel()
	s, env, args := newShell(t), []string{"KEY_VAULT="}, []string{"acct"}
	bed.WriteProgram(t, filepath.Join(s.bin, "sleep"), "#!/bin/sh\n")
	_, calls := s.run(env, "carrier/setup.sh", args...)
	o, more := s.run(append(env, "AZ_FAIL="+strconv.Itoa(len(calls))), "carrier/setup.sh", args...)
	if o.must(t) != hooksURL+"\n" || len(more) != len(calls)+1 || !strings.HasPrefix(strings.Join(more[len(calls)], " "), probe) {
		t.Errorf("got %+v after %q", o, more)
	}
}

func TestNoSecretIsUploadedForACarrier(t *testing.T) {
	t.Parallel()
	s, dir, secret := newShell(t), t.TempDir(), parameter(t, "enrolToken")
	for reason, files := range map[string][]string{
		"plain text":            {inCheckout(t, "examples/carrier/secret-and-reboot.yaml"), write(t, dir, "protected.yaml", "secrets: {ENROL_TOKEN: "+secret+"}")},
		"a URL with a SAS":      {write(t, dir, "sas.yaml", "steps: [{name: a, run: b, files: '"+hooksURL+"/b?sv=2022-11-02&sig="+secret+"'}]"), write(t, dir, "none.yaml", "{}")},
		"a URL with a password": {write(t, dir, "settings.yaml", "steps: [{name: a, run: 'curl https://user:"+secret+"@example.com'}]")},
	} {
		flags := []string{"--blobs", t.TempDir()}
		if reason == "a URL with a SAS" {
			flags = []string{"--protected-out", filepath.Join(dir, "protected.json")}
		}
		o, calls := s.run(nil, "carrier/upload.sh", slices.Concat(flags, []string{releaseOf(t)}, files, []string{hooksURL})...)
		if o.err == nil || len(calls) > 0 || !strings.Contains(o.stderr, reason) || strings.Contains(o.stderr, secret) {
			t.Errorf("%s: got %+v and %q", files, o, calls)
		}
	}
}

func TestTheScriptsStopAtTheFirstCallThatFails(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	for _, c := range scriptCases(t) {
		_, calls := s.run(c.env, c.script, c.args...)
		for i, call := range calls {
			failing := strings.Join(call, " ")
			if strings.HasPrefix(failing, probe) {
				continue
			}
			if o, made := s.run(append(c.env, "AZ_FAIL="+strconv.Itoa(i+1)), c.script, c.args...); o.err == nil || len(made) != i+1 {
				t.Errorf("%s went on after %q failed", c.script, failing)
			}
		}
	}
}

func TestTheScriptsChangeNothingGivenBadInput(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	good, protected := inCheckout(t, "examples/deploy/az/settings.yaml"), inCheckout(t, "examples/deploy/az/protected.yaml")
	bad := write(t, t.TempDir(), "settings.json", `{"stpes": []}`)
	for _, script := range []string{"deploy/az/vm.sh", "deploy/az/scale-set.sh"} {
		for _, c := range []struct {
			want      string
			env, args []string
		}{
			{"usage", nil, []string{"group", "name", good}},
			{"PUBLISHER", []string{"PUBLISHER="}, []string{"group", "name", good, protected}},
			{"stpes", nil, []string{"group", "name", bad, protected}},
			{"missing.json", nil, []string{"group", "name", good, "missing.json"}},
		} {
			if o, calls := s.run(c.env, script, c.args...); o.err == nil || !strings.Contains(o.stderr, c.want) || len(calls) > 0 {
				t.Errorf("%s: want an error about %s and no calls, got %+v and %q", script, c.want, o, calls)
			}
		}
	}
}
