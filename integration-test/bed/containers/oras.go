//go:build integration

package containers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// OrasVM is an VM whose steps have the real ORAS.
type OrasVM struct {
	VM
	oras, authority string
}

// NewOrasVM puts an `oras` that trusts the registry on the steps' PATH.
func NewOrasVM(t *testing.T, r Registries) OrasVM {
	v := OrasVM{VM: NewVM(t, r, nil), oras: filepath.Join(bed.Component(t, "oras"), "bin/oras")}
	v.authority = v.Machine.Path("etc/registry.pem")
	bed.Must(t, os.WriteFile(v.authority, r.Authority.PEM(), 0o644))
	bed.WriteProgram(t, v.Machine.Path("usr/local/bin/oras"), fmt.Sprintf("#!/bin/sh\nexec %s \"$@\" --ca-file %s\n", v.oras, v.authority))
	return v
}

// Publish runs `oras push` on these paths, in a folder with these files.
func (v OrasVM) Publish(tag string, files map[string]string, paths ...string) {
	v.T.Helper()
	folder, dir := fstest.MapFS{}, v.T.TempDir()
	for name, content := range files {
		folder[name] = &fstest.MapFile{Data: []byte(content), Mode: 0o755}
	}
	bed.Must(v.T, os.CopyFS(dir, folder))
	cmd := exec.CommandContext(v.T.Context(), v.oras, append([]string{
		"push", "--ca-file", v.authority, "--username", User, "--password-stdin", v.Names("PLAIN:" + tag),
	}, paths...)...)
	cmd.Dir, cmd.Env, cmd.Stdin = dir, []string{"HOME=" + dir}, strings.NewReader(v.Password)
	if output, err := cmd.CombinedOutput(); err != nil {
		v.T.Fatalf("oras push: %v\n%s", err, output)
	}
}
