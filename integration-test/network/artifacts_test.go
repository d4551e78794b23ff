//go:build integration

package network

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/containers"
	"github.com/afterboot/afterboot/integration-test/bed/isolate"
	"github.com/afterboot/afterboot/internal/failure"
)

func fetchArtifacts(t *testing.T, r containers.Registries) {
	v := containers.NewOrasVM(t, r)
	archive := bed.TarGz(t, fstest.MapFS{"word": {Data: []byte("extracted"), Mode: 0o644}})
	files := map[string]string{"job.sh": "#!/bin/sh\r\nmark old\r\n", "etc/word": "titled", "tree/deep/word": "folder", "bundle.tgz": archive}
	v.Publish("one", files, "job.sh")
	v.Publish("many", files, "bundle.tgz", "etc/word", "tree")
	settings := v.Settings(fmt.Sprintf(`
  - {name: one, files: "oci://ACR:one", run: ./job.sh}
  - {name: all, files: "oci://PLAIN:many", run: 'mark $(cat etc/word)-$(cat tree/deep/word); test -f bundle.tgz'}
  - {name: picked, files: {uri: "oci://ACR:many", name: bundle.tgz, sha256: %x, extract: true}, run: 'mark $(cat *)'}`, sha256.Sum256([]byte(archive))))
	bed.WantSuccess(t, v.Deploy(settings))
	v.WantMarks("old", "titled-folder", "extracted")

	downloads := len(v.BlobRequests())
	bed.WantSteps(t, v.Deploy(settings), "one: Skipped (unchanged)", "all: Skipped (unchanged)", "picked: Skipped (unchanged)")
	if downloads == 0 || len(v.BlobRequests()) != downloads {
		t.Errorf("the first update made %d downloads, and both %d", downloads, len(v.BlobRequests()))
	}
	v.Publish("one", map[string]string{"job.sh": "mark new"}, "job.sh")
	bed.WantSteps(t, v.Deploy(settings), "one: Succeeded", "all: Skipped (unchanged)", "picked: Skipped (unchanged)")
	v.WantMarks("old", "titled-folder", "extracted", "new")

	bed.WantFailure(t, v.Deploy(v.Settings(` [{name: a, files: "oci://ACR:none", run: mark}]`)), failure.ImageNotFound, "404")
	bed.WantFailure(t, v.Deploy(v.Settings(` [{name: a, files: ["oci://ACR:one", "oci://PLAIN:one"], run: mark}]`)), failure.SettingsInvalid, `named "job.sh"`)
}

func logInForAStep(t *testing.T, r containers.Registries) {
	v := containers.NewOrasVM(t, r)
	v.Publish("1", map[string]string{"word": "pulled"}, "word")
	settings := v.Settings(`
  - {name: without, run: 'test -z "$DOCKER_CONFIG"; ! HOME=$PWD oras pull PLAIN:1'}
  - name: with
    registryLogin: true
    run: |
      oras pull PLAIN:1 && mark $(cat word) && rm word
      oras pull ACR:1 && mark $(cat word)
      cat "$REGISTRY_AUTH_FILE"; echo
      tr '"' '\n' <"$REGISTRY_AUTH_FILE" | grep -E '^[A-Za-z0-9+/=]{20,}$' | while read -r auth; do echo "$auth" | base64 -d; echo; done`)
	settings.Public += fmt.Sprintf("\ntrustedSources: oci://%s", containers.ACRHost)
	s := v.Deploy(settings)
	bed.WantSuccess(t, s)
	v.WantMarks("pulled", "pulled")
	if message := s.Substatus[1].Message; strings.Count(message, `{"auth":"[redacted]"}`) != 2 || strings.Count(message, ":[redacted]") != 2 {
		t.Errorf("want both logins redacted in %s", bed.ShowStatus(s))
	}
	secrets := []string{v.Password}
	for _, request := range v.ACR.Requests() {
		secrets = append(secrets, request.Secrets...)
	}
	for _, secret := range secrets {
		c := bed.NewCanaries()
		c.Secret = secret
		if found := append(c.InFiles(t, v.Machine.Root), c.InArguments()...); len(found) > 0 {
			t.Errorf("a credential is in %q", found)
		}
	}
	if bed.Exists(v.Machine.Path("run/afterboot/registry-login")) {
		t.Error("the configuration is left")
	}
}

func guardLogin(t *testing.T, r containers.Registries) {
	v, user, uid := containers.NewVM(t, r, nil), "", os.Geteuid()
	if isolate.RealRoot() {
		user, uid = "nobody", 65534
		bed.Must(t, os.Chmod(filepath.Dir(v.Machine.Root), 0o711))
		bed.Must(t, os.Chmod(v.Machine.Root, 0o711))
	}
	v.Send(v.Settings(fmt.Sprintf(` [{name: a, user: %q, registryLogin: true, onInterrupt: fail, run: 'grep -q auth $DOCKER_CONFIG/config.json; mark; hold'}]`, user)))
	v.AwaitMarks("a")
	dir := v.Machine.Path("run/afterboot/registry-login")
	for _, path := range []string{dir, filepath.Join(dir, "config.json")} {
		info, err := os.Stat(path)
		bed.Must(t, err)
		if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != uid || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the owner %d and the mode %v", path, owner, info.Mode())
		}
	}

	pids, err := v.Machine.Processes()
	bed.Must(t, err)
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // a sleep may have ended
	}
	v.Release()
	v.AwaitIdle(0)
	bed.Must(t, v.Agent.Enable(t.Context()))
	if bed.WantFailure(t, v.Finish(), failure.Interrupted); bed.Exists(dir) {
		t.Error("the configuration has outlasted the crash")
	}
}
