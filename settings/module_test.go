package settings_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/status"
)

func TestAnotherModuleBuildsAnExtensionFromTheExample(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil && runtime.GOOS == "windows" {
		t.Skip("Wine has no go command")
	}
	checkout, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	// Our own requirements and sums let the build use the module cache and no network.
	module := t.TempDir()
	writeFile(t, filepath.Join(module, "go.mod"), readFile(t, "../go.mod"))
	writeFile(t, filepath.Join(module, "go.sum"), readFile(t, "../go.sum"))
	writeFile(t, filepath.Join(module, "greeter.go"),
		strings.Replace(readFile(t, "example_test.go"), "package settings_test", "package main", 1))
	writeFile(t, filepath.Join(module, "main.go"), `package main

import "os"

func main() {
	if err := enable(os.Args[1], 4); err != nil {
		panic(err)
	}
}
`)
	run := func(command ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Dir, cmd.Env = module, append(os.Environ(), "GOPROXY=off", "GOWORK=off", "GOFLAGS=-buildvcs=false")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command, err, out)
		}
	}
	const us = "github.com/afterboot/afterboot"
	run("go", "mod", "edit", "-module=example.com/greeter", "-require="+us+"@v0.0.0", "-replace="+us+"="+checkout)
	run("go", "build", "-o", "greeter.exe", ".")

	agent := newAgent(t)
	handlerDir := filepath.Join(agent.dir, "Example.Greeter-1.0.0")
	writeFile(t, filepath.Join(handlerDir, "config", "4.settings"), agent.settingsFile(t, `{"names": ["you", "me"]}`, `{"token": "12345"}`))
	if err := os.Mkdir(filepath.Join(handlerDir, "status"), 0o700); err != nil {
		t.Fatal(err)
	}
	run(filepath.Join(module, "greeter.exe"), handlerDir)

	got, err := status.Read(filepath.Join(handlerDir, "status", "4.status"))
	if err != nil || got.State != status.Success || got.Message != "Hello, you and me (token of 5 bytes)" {
		t.Errorf("got %+v, %v", got, err)
	}
}
