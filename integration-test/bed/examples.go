//go:build integration

package bed

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// ImageExample returns a file of examples/image.
func ImageExample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Checkout(t), "examples", "image", name))
	Must(t, err)
	return string(text)
}

// Application is a version of a VM Application: its commands, the names of its two files, and what follows a reboot.
type Application struct {
	Install, Update, Remove string
	Program, Settings       string
	AfterReboot             string
}

// ExampleApplication returns what the example's template publishes for "Linux" or "Windows".
func ExampleApplication(t *testing.T, system, name string) Application {
	t.Helper()
	template := ReadText(t, filepath.Join(Checkout(t), "examples/application/version.bicep"))
	find := func(pattern string) string {
		match := regexp.MustCompile(`(?m)^ *` + pattern + `$`).FindStringSubmatch(template)
		if match == nil {
			t.Fatalf("version.bicep has no %s", pattern)
		}
		return strings.ReplaceAll(match[1], `\\`, `\`)
	}
	fill := strings.NewReplacer("${application}", name, "${systems[os].start}", find(system+`: .* start: '(.*)' }`)).Replace
	command := func(action string) string { return fill(find("var " + find(action+`: (\w+)`) + " = '(.*)'")) }
	return Application{
		Install: command("install"), Update: command("update"), Remove: command("remove"),
		Program: find(system + `: { program: '(.*?)',.*`), Settings: find("configFileName: '(.*)'"),
		AfterReboot: find("scriptBehaviorAfterReboot: '(.*)'"),
	}
}

// ExampleClientID is the user-assigned identity that the jobs name.
const ExampleClientID = "31b403aa-c364-4240-a7ff-d85fb6cd7232"

// CopyJob returns a copy of a folder of examples/jobs.
func CopyJob(t *testing.T, name string) string {
	project := t.TempDir()
	Must(t, os.CopyFS(project, os.DirFS(filepath.Join(Checkout(t), "examples", "jobs", name))))
	return project
}

// EditFile changes a file, which must hold the old text.
func EditFile(t *testing.T, path, old, replacement string) {
	t.Helper()
	content, err := os.ReadFile(path)
	Must(t, err)
	if !strings.Contains(string(content), old) {
		t.Fatalf("%s no longer has %q", filepath.Base(path), old)
	}
	Must(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(content), old, replacement)), 0o644))
}

// RenderJob runs the command that a job's own comment gives, and returns the two sections.
func RenderJob(t *testing.T, binary, project string) (public, protected []byte) {
	t.Helper()
	read := func(name string) []byte {
		content, _ := os.ReadFile(filepath.Join(project, name)) // not every job has each file
		return content
	}
	_, command, _ := strings.Cut(string(read("settings.yaml")), "#   afterboot render ")
	command, _, _ = strings.Cut(strings.ReplaceAll(command, "\\\n#", ""), "\n")
	var warnings strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, strings.Fields("render "+command)...)
	cmd.Dir = project
	cmd.Stderr = &warnings
	printed, err := cmd.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatalf("%s: %v\n%s", cmd, err, &warnings)
	}
	return append(printed, read("settings.json")...), read("protected.json")
}
