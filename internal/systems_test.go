package internal_test

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func isBuiltFor(system, name string) bool {
	context := build.Default
	context.GOOS = system
	matches, _ := context.MatchFile("../"+path.Dir(name), path.Base(name)) // the file has just been parsed
	return matches
}

// isBuiltForWindows reports whether a file is for that system alone.
func isBuiltForWindows(name string) bool {
	return isBuiltFor("windows", name) && !isBuiltFor("linux", name)
}

// testsForSystem returns the names in a file by which it could tell one system from another.
func testsForSystem(file *ast.File) (found []string) {
	telling := regexp.MustCompile(`(?i:linux|windows)|^(GOOS|OS|OSType|Shell)$`)
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.Ident:
			if telling.MatchString(node.Name) {
				found = append(found, node.Name)
			}
		case *ast.BasicLit:
			if telling.MatchString(node.Value) {
				found = append(found, node.Value)
			}
		}
	}
	return found
}

func TestTheCoreIsTheSameOnEverySystem(t *testing.T) {
	var findsOneElsewhere bool
	eachSource(t, func(name string, file *ast.File) {
		found := testsForSystem(file)
		if !under(name, "internal/runner", "internal/plan", "internal/lifecycle") {
			findsOneElsewhere = findsOneElsewhere || found != nil
		} else if found != nil || isBuiltFor("linux", name) != isBuiltFor("windows", name) {
			t.Errorf("%s is built for one system, or names %q", name, found)
		}
	})
	if !findsOneElsewhere {
		t.Error("no test for the system is found, even in the hosts")
	}
}

// mayCallWindows has the places that may use its system calls, each with its reason.
var mayCallWindows = map[string]string{
	"internal/host/windows": "it is the implementation for Windows",
	"internal/acl":          "access lists are what modes are elsewhere",
	"internal/durable":      "it replaces files that others have open",
	"internal/filelock":     "a lock there bars readers, and keeps its file from being deleted",
	"internal/reserve":      "a full disk has other error numbers",
}

func TestOnlyTheWindowsHostAndItsFilesCallWindows(t *testing.T) {
	eachImport(t, func(name, imported string) {
		if under(imported, "golang.org/x/sys/windows") && !under(name, slices.Collect(maps.Keys(mayCallWindows))...) {
			t.Errorf("%s imports %s", name, imported)
		}
	})
}

// mayKnowLinux has the places that may name what is Linux's, each with its reason.
var mayKnowLinux = map[string]string{
	"internal/host/linux":             "it is the implementation for Linux",
	"internal/host/runtimes":          "it runs a container runtime's program, on any system",
	"internal/sim":                    "the simulator is never in the package",
	"cmd/afterboot-sim":               "the simulator is never in the package",
	"internal/azure/listing/login.go": "it runs the Azure CLI, on any system",
	"settings/linuxnames.go":          "it judges a person's own settings, on any system",
	"internal/redact/script.go":       "it looks for passwords in a person's own scripts",
	"settings/internal/shell":         "it reads a person's own scripts, on any system",
}

var (
	linuxPath = regexp.MustCompile("(^|[\\s`'\"(=:,])/(bin|boot|dev|etc|home|lib|mnt|opt|proc|root|run|sbin|sys|tmp|usr|var)\\b")
	// linuxWord has programs, and other names that mean nothing elsewhere, as words of their own.
	linuxWord = regexp.MustCompile(`(^|[^\w./-])(apt|apt-get|bash|busctl|chmod|chown|ctr|df|dnf|dpkg|fstab|getent|journalctl|noexec|` +
		`pipefail|rpm|sh|sudo|systemctl|systemd|tdnf|waagent|yum|zypper|SIG[A-Z]{3,})\b`)
)

// portableSyscalls are constants that Go gives on every system, to compare an error or a signal with.
var portableSyscalls = []string{"ENOSPC", "EDQUOT", "EROFS", "SIGTERM"}

// linuxIn returns the paths, commands and system calls of Linux that a file names.
func linuxIn(file *ast.File) (found []string) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.ImportSpec:
			imported := strings.Trim(node.Path.Value, `"`)
			hidesSyscall := imported == "syscall" && node.Name != nil
			if hidesSyscall || under(imported, "golang.org/x/sys", "os/exec", "os/user") {
				found = append(found, imported)
			}
			return false
		case *ast.Field:
			return node.Tag == nil // a setting's description tells people how their own scripts run
		case *ast.SelectorExpr:
			from, _ := node.X.(*ast.Ident)
			if from != nil && from.Name == "syscall" && !slices.Contains(portableSyscalls, node.Sel.Name) {
				found = append(found, "syscall."+node.Sel.Name)
			}
		case *ast.BasicLit:
			if text, _ := strconv.Unquote(node.Value); linuxPath.MatchString(text) || linuxWord.MatchString(text) {
				found = append(found, text)
			}
		}
		return true
	})
	return found
}

func TestOnlyTheLinuxHostKnowsLinux(t *testing.T) {
	eachSource(t, func(name string, file *ast.File) {
		if under(name, slices.Collect(maps.Keys(mayKnowLinux))...) || isBuiltForWindows(name) {
			return
		}
		for _, found := range linuxIn(file) {
			t.Errorf("%s names %q", name, found)
		}
	})
}

func TestLinuxIsFoundWhereverItIsPlanted(t *testing.T) {
	for source, want := range map[string]bool{
		`const c = "/etc/fstab"`:                     true,
		`const c = "Keep it under /opt, or move it"`: true,
		`const c = "HOME=/root"`:                     true,
		"const c = \"See `journalctl -u x`.\"":       true,
		`var v = []string{"sh", "-c"}`:               true,
		`import "os/exec"`:                           true,
		`import "golang.org/x/sys/unix"`:             true,
		`import s "syscall"`:                         true,
		`func f() { syscall.Sync() }`:                true,
		`var v = syscall.ENOSPC`:                     false,
		`const c = "https://a.test/etc/install.sh"`:  false,
		`const c = "shows the runner's log"`:         false,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p\n"+source, 0)
		if err != nil {
			t.Fatal(err)
		}
		if found := linuxIn(file); (found != nil) != want {
			t.Errorf("in %s: found %q", source, found)
		}
	}
}
