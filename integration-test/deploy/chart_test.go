//go:build integration

package deploy

import (
	"encoding/base64"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/containers"
)

// helm runs a command of one version of Helm on the packaged chart.
type helm func(command string, args ...string) outcome

func withEachHelm(t *testing.T, test func(*testing.T, helm)) {
	for _, version := range []string{"3", "4"} {
		t.Run("Helm "+version, func(t *testing.T) {
			t.Parallel()
			program := filepath.Join(bed.Component(t, "helm"), version, "bin/helm")
			test(t, func(command string, args ...string) outcome {
				return run(t, nil, program, append([]string{command, bed.ReleaseFile(t, "afterboot-chart-*.tgz"), "--set=image=example.com/a:1"}, args...)...)
			})
		})
	}
}

// chartObject has what the tests read of any kind.
type chartObject struct {
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Template struct {
			Metadata struct{ Annotations map[string]string }
			Spec     struct {
				InitContainers []struct{ Args []string } `yaml:"initContainers"`
			}
		}
	}
}

// byKind returns the last object of each kind that `helm template` has printed.
func byKind(t *testing.T, rendered outcome) map[string]chartObject {
	t.Helper()
	objects := map[string]chartObject{}
	for documents := yaml.NewDecoder(strings.NewReader(rendered.must(t))); ; {
		var object struct {
			Kind   string
			Fields chartObject `yaml:",inline"`
		}
		err := documents.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		bed.Must(t, err)
		objects[object.Kind] = object.Fields
	}
}

func TestTheChartKeepsAUsersTextAsItIs(t *testing.T) {
	t.Parallel()
	const awkward = "\ufeff  # {{ .Release.Name }} {{ fail }}\r\n---\r\nrun: echo $$ $(TASK) \"<no value>\" \\< 'ü' \t\x7f\u0085 550.10 1000000\n\n"
	withEachHelm(t, func(t *testing.T, helm helm) {
		file := write(t, t.TempDir(), "settings.yaml", awkward)
		args := []string{"--set-file=settings=" + file, "--set-file=protected=" + file, "--set=taint.enabled=true", "--set-json=maxUnavailable=1000,uninstallSeconds=1000000"}
		helm("lint", append(args, "--strict")...).must(t)
		rendered := helm("template", append(args, "--name-template=007", "--namespace=123")...)
		objects := byKind(t, rendered)

		pod := objects["DaemonSet"].Spec.Template
		if got := pod.Metadata.Annotations["afterboot.github.io/settings"]; got != awkward {
			t.Errorf("the settings have become %q", got)
		}
		if got := objects["Secret"].Data["protected.yaml"]; got != base64.StdEncoding.EncodeToString([]byte(awkward)) {
			t.Errorf("the protected settings have become %q", got)
		}
		bed.WantInOrder(t, strings.Join(pod.Spec.InitContainers[0].Args, " "), "--name=007 ", "--turns=123/afterboot-007 ", "--max-unavailable=1000 ")
		bed.WantInOrder(t, rendered.stdout, "--timeout=1000000s")
	})
}

func TestOnlyOtherProtectedSettingsGetAnotherSecret(t *testing.T) {
	t.Parallel()
	withEachHelm(t, func(t *testing.T, helm helm) {
		name := func(values string) string {
			return byKind(t, helm("template", "--set="+values))["Secret"].Metadata.Name
		}
		first := name("settings=a,protected=one")
		if first != name("settings=b,protected=one") || first == name("settings=a,protected=two") {
			t.Errorf("the name %s does not follow the protected settings alone", first)
		}
	})
}

func TestTheChartRefusesValuesThatCannotWork(t *testing.T) {
	t.Parallel()
	withEachHelm(t, func(t *testing.T, helm helm) {
		dir := t.TempDir()
		for argument, want := range map[string]string{
			"--set=image=":    "Give image",
			"--set=settings=": "Give settings",
			"--values=" + write(t, dir, "map.yaml", "protected:\n  secrets: {PIN: 0123}"):                                  `write "protected: |"`,
			"--set-file=settings=" + write(t, dir, "utf16.yaml", "\xff\xfes\x00:\x00"):                                     "not in UTF-8",
			"--set-file=settings=" + write(t, dir, "long.yaml", strings.Repeat("#", 100001)):                               "stepsFrom",
			"--set=protected=a,existingSecret.name=b":                                                                      "not both",
			"--set-file=settings=" + write(t, dir, "secret.yaml", "secrets: {A: hunter2}"):                                 "the text of a secret",
			"--set-file=settings=" + write(t, dir, "sas.yaml", "stepsFrom: https://a/b?sv=1&sig="+strings.Repeat("a", 44)): "a SAS",
			"--set-file=settings=" + write(t, dir, "proxy.yaml", "proxy: http://me:hunter2@proxy"):                         "a password",
			"--set=taint=null":             "taint",
			"--set=maxUnavailable=25%":     "maxUnavailable",
			"--set=taint.key=a:NoSchedule": "key",
			"--set=setings=a":              "setings",
		} {
			if got := helm("template", "--set=settings=a", argument); got.err == nil || !strings.Contains(got.stderr, want) {
				t.Errorf("%s: want %q, got %v: %s", argument, want, got.err, got.stderr)
			}
		}
	})
}

func TestTheManualsCommandPushesTheImage(t *testing.T) {
	t.Parallel()
	registry := containers.StartRegistry(t, t.TempDir())
	oras := filepath.Join(bed.Component(t, "oras"), "bin/oras")
	authority := write(t, t.TempDir(), "authority.pem", string(registry.Authority.PEM()))
	release := filepath.Dir(bed.ReleaseFile(t, "afterboot-image-*.tar"))
	version := filepath.Base(release)
	command := regexp.MustCompile(`(?m)^oras cp .*$`).FindString(read(t, inCheckout(t, "docs/daemonset.md")))
	command = strings.NewReplacer("dist/0.2.0", release, "0.2.0", version, "REGISTRY", registry.Host).Replace(command)

	run(t, nil, oras, append(strings.Fields(command)[1:], "--to-ca-file", authority, "--to-username", containers.User, "--to-password", registry.Password)...).must(t)

	config := run(t, nil, oras, "manifest", "fetch-config", "--platform", "linux/"+runtime.GOARCH, registry.Host+"/afterboot:"+version,
		"--ca-file", authority, "--username", containers.User, "--password", registry.Password).must(t)
	bed.WantInOrder(t, config, `"Entrypoint":["/afterboot"]`)
}
