//go:build integration

package deploy

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
)

const (
	applicationDir = "examples/application/"
	publishScript  = "application/publish.sh"
	assignScript   = "application/assign.sh"
	galleries      = "/subscriptions/SUBSCRIPTION/resourceGroups/group/providers/Microsoft.Compute/galleries/"
	edrVersion     = galleries + "afterboot/applications/edr/versions/1.2.3"
)

// galleryApplication is an entry of a machine's application profile.
type galleryApplication struct {
	PackageReferenceID              string `json:"packageReferenceId"`
	Order                           int    `json:"order,omitempty"`
	ConfigurationReference          string `json:"configurationReference,omitempty"`
	TreatFailureAsDeploymentFailure bool   `json:"treatFailureAsDeploymentFailure,omitempty"`
}

type applicationProfile struct {
	GalleryApplications []galleryApplication `json:"galleryApplications"`
}

var (
	edr      = galleryApplication{PackageReferenceID: edrVersion, TreatFailureAsDeploymentFailure: true}
	olderEDR = galleryApplication{PackageReferenceID: galleries + "old/applications/EDR/versions/1.0.0", Order: 3}
	// Its name starts as the other's does, and its gallery has the other's name.
	neighbour = galleryApplication{
		PackageReferenceID: galleries + "edr/applications/edr-tools/versions/2.0.0", Order: 1, ConfigurationReference: hooksURL + "/a b=c",
	}
)

// assignments has what a machine has before edrVersion is put on it, and afterwards.
var assignments = []struct{ before, after []galleryApplication }{
	{nil, []galleryApplication{edr}},
	{[]galleryApplication{neighbour}, []galleryApplication{neighbour, edr}},
	{[]galleryApplication{olderEDR, neighbour}, []galleryApplication{neighbour, {PackageReferenceID: edrVersion, Order: 3, TreatFailureAsDeploymentFailure: true}}},
}

// newApplicationShell has jq too.
func newApplicationShell(t *testing.T) shell {
	t.Helper()
	s := newShell(t)
	bed.WriteProgram(t, filepath.Join(s.bin, "jq"), "#!/bin/sh\nexec '"+bed.Component(t, "jq")+"/bin/jq' \"$@\"\n")
	return s
}

func publishing(t *testing.T, files ...string) []string {
	t.Helper()
	return append([]string{"group", "edr", "1.2.3", releaseOf(t)}, files...)
}

func applicationCases(t *testing.T) []scriptCase {
	t.Helper()
	present := []string{"AZ_APPLICATIONS=" + encode(t, []galleryApplication{neighbour})}
	return []scriptCase{
		{script: publishScript, env: []string{"REGIONS=westus uksouth"}, args: publishing(t, inCheckout(t, applicationDir+"vault-and-reboot.yaml"))},
		{script: assignScript, env: present, args: []string{"vm", "group", "web", edrVersion}},
		{script: assignScript, env: present, args: []string{"vmss", "group", "pool", edrVersion}},
	}
}

func TestPublishingUploadsOneFileOfSettingsAndGivesEachTemplateItsParameters(t *testing.T) {
	t.Parallel()
	s, dir := newShell(t), t.TempDir()
	public := write(t, dir, "my settings.yaml", "steps: [{name: a, run: b, secrets: [TOKEN]}]")
	protected := write(t, dir, "protected.yaml", "secrets: {TOKEN: {keyVault: 'https://contoso.vault.azure.net/secrets/token'}}")
	o, calls := s.run([]string{"REGIONS=westus uksouth"}, publishScript, publishing(t, public, protected)...)
	if o.must(t) != edrVersion+"\n" {
		t.Errorf("it printed %q", o.stdout)
	}
	if err := newValidator(t).check(t, sections{public: read(t, filepath.Join(s.record, "uploaded"))}); err != nil {
		t.Error(err)
	}
	const last = `|version=1.2.3|folderUrl=https://acct.blob.core.windows.net/versions/edr/1.2.3|moreRegions=["westus","uksouth"]`
	if upload := plainly(calls[len(calls)-2]); !strings.HasSuffix(upload, "|--destination-path|edr/1.2.3") || !strings.HasSuffix(plainly(calls[len(calls)-1]), last) {
		t.Errorf("got %q", calls)
	}
	for _, call := range calls {
		if at := slices.Index(call, "--template-file"); at >= 0 {
			checkParameters(t, call[at+1], call[slices.Index(call, "--parameters")+1:])
		}
	}
}

func TestPublishingLeavesSomeoneElsesGalleryAlone(t *testing.T) {
	t.Parallel()
	o, calls := newShell(t).run([]string{"AZ_FOREIGN_GALLERY=afterboot"}, publishScript, publishing(t, inCheckout(t, applicationDir+"settings.yaml"))...)
	if o.err == nil || !strings.Contains(o.stderr, "Name another in GALLERY") || len(calls) != 1 {
		t.Errorf("got %v after %q: %s", o.err, calls, o.stderr)
	}
}

// checkParameters wants each that a Bicep file needs, and none that it lacks.
func checkParameters(t *testing.T, path string, given []string) {
	t.Helper()
	for _, param := range regexp.MustCompile(`(?m)^param (\w+) \w+( =)?`).FindAllStringSubmatch(read(t, path), -1) {
		rest := slices.DeleteFunc(slices.Clone(given), func(g string) bool { return strings.HasPrefix(g, param[1]+"=") })
		if len(rest) == len(given) && param[2] == "" {
			t.Errorf("%s is not given %s", path, param[1])
		}
		given = rest
	}
	if len(given) > 0 {
		t.Errorf("%s has no parameter for %q", path, given)
	}
}

func TestNothingIsPublishedOrAssignedGivenBadInput(t *testing.T) {
	t.Parallel()
	s, dir, secret := newApplicationShell(t), t.TempDir(), parameter(t, "enrolToken")
	good := inCheckout(t, applicationDir+"settings.yaml")
	tampered := releaseOf(t)
	write(t, filepath.Dir(tampered), filepath.Base(tampered), "other")
	for _, c := range []struct {
		script, want string
		args         []string
	}{
		{publishScript, "usage", publishing(t)},
		{publishScript, "plain text", publishing(t, good, write(t, dir, "protected.yaml", "secrets: {A: "+secret+"}"))},
		{publishScript, "must be in the protected", publishing(t, write(t, dir, "text.yaml", read(t, good)+"secrets: {A: "+secret+"}"))},
		{publishScript, "a SAS", publishing(t, write(t, dir, "sas.yaml", "stepsFrom: "+hooksURL+"/a?sig="+secret))},
		{publishScript, "name is 1 to 80", []string{"group", "two words", "1.2.3", releaseOf(t), good}},
		{publishScript, "three numbers", []string{"group", "edr", "1.2", releaseOf(t), good}},
		{publishScript, "SHA256SUMS", []string{"group", "edr", "1.2.3", tampered, good}},
		{assignScript, "usage", []string{"vm", "group", "web", "1.2.3"}},
		{assignScript, "usage", []string{"group", "web", edrVersion}},
	} {
		o, calls := s.run(nil, c.script, c.args...)
		if o.err == nil || len(calls) > 0 || !strings.Contains(o.stderr, c.want) || strings.Contains(o.stderr, secret) {
			t.Errorf("want an error about %q and no calls, got %+v and %q", c.want, o, calls)
		}
	}
}

func TestAVersionIsPublishedAgainOnlyIfThatHasFailed(t *testing.T) {
	t.Parallel()
	s, args := newShell(t), publishing(t, inCheckout(t, applicationDir+"settings.yaml"))
	o, calls := s.run([]string{"AZ_VERSION_STATE=Succeeded"}, publishScript, args...)
	if o.err == nil || !strings.Contains(o.stderr, "higher number") || !slices.Contains(calls[len(calls)-1], "list") {
		t.Errorf("got %+v after %q", o, calls)
	}
	o, _ = s.run([]string{"AZ_VERSION_STATE=Failed"}, publishScript, args...)
	o.must(t)
}

func TestPublishingWarnsOfAThirdReboot(t *testing.T) {
	t.Parallel()
	settings := write(t, t.TempDir(), "settings.yaml", "steps: [{name: a, run: x, reboot: after}, {name: b, run: x, reboot: after}, {name: c, run: x, reboot: after}]")
	o, _ := newShell(t).run(nil, publishScript, publishing(t, settings)...)
	if o.must(t); !strings.Contains(o.stderr, "Warning: 3 steps may reboot") {
		t.Errorf("got %q", o.stderr)
	}
}

func TestTheApplicationsScriptsStopAtTheFirstCallThatFails(t *testing.T) {
	t.Parallel()
	s := newApplicationShell(t)
	for _, c := range applicationCases(t) {
		o, calls := s.run(c.env, c.script, c.args...)
		o.must(t)
		for i, call := range calls {
			if o, made := s.run(append(c.env, "AZ_FAIL="+strconv.Itoa(i+1)), c.script, c.args...); o.err == nil || len(made) != i+1 {
				t.Errorf("%s went on after %q failed", c.script, call)
			}
		}
	}
}

func TestTheScriptLeavesAMachinesOtherApplications(t *testing.T) {
	t.Parallel()
	s := newApplicationShell(t)
	check := func(property string, before, after []galleryApplication, args ...string) {
		t.Helper()
		present := "" // az prints nothing for null
		if before != nil {
			present = encode(t, before)
		}
		o, calls := s.run([]string{"AZ_APPLICATIONS=" + present}, assignScript, append(args, "group", "web", edrVersion)...)
		o.must(t)
		update := calls[len(calls)-1]
		var got applicationProfile
		bed.Must(t, json.Unmarshal([]byte(strings.TrimPrefix(update[slices.Index(update, "--set")+1], property+"=")), &got))
		if d := cmp.Diff(after, got.GalleryApplications); d != "" || !slices.Contains(calls[0], property+".galleryApplications") {
			t.Errorf("%q: %s", calls, d)
		}
	}
	for _, a := range assignments {
		check("applicationProfile", a.before, a.after, "vm")
		check("virtualMachineProfile.applicationProfile", a.before, a.after, "vmss")
	}
	check("applicationProfile", []galleryApplication{olderEDR, neighbour}, []galleryApplication{neighbour}, "--remove", "vm")
	check("applicationProfile", []galleryApplication{edr}, []galleryApplication{}, "--remove", "vm")
}

// generator is what Bicep adds about itself to each template.
var generator = regexp.MustCompile(`(?s)"metadata":\s*\{\s*"_generator":\s*\{.*?}\s*},`)

// checkApplicationTemplates takes what Bicep has built of the examples.
func checkApplicationTemplates(t *testing.T, built map[string]string) {
	t.Helper()
	plain := func(text string) string {
		var template armTemplate
		bed.Must(t, json.Unmarshal([]byte(generator.ReplaceAllString(text, "")), &template))
		whole, err := decode(encode(t, template))
		bed.Must(t, err)
		return encode(t, whole)
	}
	assign := built[applicationDir+"assign.bicep"]
	if plain(assign) != plain(read(t, inCheckout(t, applicationDir+"assign.json"))) {
		t.Error("assign.json, which the policy deploys, is out of date: run `bicep build assign.bicep`")
	}
	var template armTemplate
	bed.Must(t, json.Unmarshal([]byte(assign), &template))
	checkProfiles(t, *resourcesIn(t, template.Resources)[0].Properties.Template)
}

// checkProfiles evaluates profile.bicep for each of the assignments, on a VM and on a scale set.
func checkProfiles(t *testing.T, profile armTemplate) {
	t.Helper()
	f := flattener{t: t, variables: map[string]any{}}
	var results []string
	var want []applicationProfile
	for _, a := range assignments {
		machine := map[string]any{}
		if a.before != nil {
			machine["applicationProfile"] = applicationProfile{a.before}
		}
		for kind, properties := range map[string]any{"virtualMachines": machine, "virtualMachineScaleSets": map[string]any{"virtualMachineProfile": machine}} {
			target := map[string]any{"properties": properties}
			f.add(armTemplate{Parameters: profile.Parameters, Variables: profile.Variables},
				map[string]any{"kind": kind, "targetName": "web", "versionId": edrVersion, "target": target}, new(deployment))
			results = append(results, "[variables('t"+strconv.Itoa(f.templates)+"_variables_applicationProfile')]")
			want = append(want, applicationProfile{a.after})
		}
	}
	got := valueOf[map[string][]applicationProfile](f, map[string][]string{"profiles": results})
	if d := cmp.Diff(want, got["profiles"]); d != "" {
		t.Errorf("profile.bicep: %s", d)
	}
}
