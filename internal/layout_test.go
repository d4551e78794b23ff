package internal_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/afterboot/afterboot/"

// eachSource visits the product's files for every system, less their tests. Names start at the module's root.
func eachSource(t *testing.T, visit func(name string, file *ast.File)) {
	for _, top := range []string{"cmd", "handler", "internal", "manifest", "settings", "status"} {
		err := fs.WalkDir(os.DirFS(".."), top, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.SkipObjectResolution)
			if err == nil {
				visit(name, file)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func eachImport(t *testing.T, visit func(name, imported string)) {
	eachSource(t, func(name string, file *ast.File) {
		for _, spec := range file.Imports {
			visit(name, strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module))
		}
	})
}

func under(name string, places ...string) bool {
	return slices.ContainsFunc(places, func(place string) bool { return strings.HasPrefix(name+"/", place+"/") })
}

func TestImportsPointOneWay(t *testing.T) {
	importers := map[string][]string{
		"handler":               {"cmd"},
		"internal/app":          {"cmd", "handler"},
		"internal/control":      {"cmd", "handler", "internal/app", "internal/sim/simulator"},
		"internal/runner":       {"cmd", "handler", "internal/app"},
		"internal/step":         {"cmd", "internal/control", "internal/job", "internal/runner", "internal/step", "internal/sim"},
		"internal/sim":          {"cmd/afterboot-sim", "internal/sim"},
		"internal/host/linux":   {"internal/app", "internal/host/linux", "internal/sim"},
		"internal/host/windows": {"cmd/afterboot/machine_windows.go", "internal/app"},
		"integration-test":      nil,
	}
	eachImport(t, func(name, imported string) {
		for target, allowed := range importers {
			if under(imported, target) && !under(name, allowed...) {
				t.Errorf("%s imports %s, which is only for tests and %q", name, imported, allowed)
			}
		}
	})
}

// reachedFrom returns all that a package imports: by itself, or through other packages of this module.
func reachedFrom(t *testing.T, pkg string) map[string]string {
	imports := map[string][]string{}
	eachImport(t, func(name, imported string) { imports[path.Dir(name)] = append(imports[path.Dir(name)], imported) })
	through := map[string]string{}
	for next := []string{pkg}; len(next) > 0; next = next[1:] {
		for _, imported := range imports[next[0]] {
			if through[imported] == "" {
				through[imported] = next[0]
				next = append(next, imported)
			}
		}
	}
	return through
}

func TestTheRunnerKnowsNoFeature(t *testing.T) {
	features := []string{
		"internal/step/command", "internal/step/pull", "internal/step/wait", "internal/node", "internal/turn", "internal/job", "internal/origin",
		"internal/web", "internal/fetch", "internal/registry", "internal/azure", "net/http", "crypto/tls",
	}
	reached := reachedFrom(t, "internal/runner")
	for imported, importer := range reached {
		if under(imported, features...) {
			t.Errorf("the runner reaches %s, through %s", imported, importer)
		}
	}
	if reached["internal/store/journal"] == "" {
		t.Error("imports are not followed from one package to the next")
	}
}

func TestThePurePackagesImportNoMeansOfIO(t *testing.T) {
	pure := []string{"internal/lifecycle", "internal/plan", "internal/report", "internal/request"}
	// Of the project's other packages they take types and constants.
	values := []string{
		"cmp", "errors", "fmt", "maps", "path", "path/filepath", "slices", "strconv", "strings", "time",
		"github.com/dustin/go-humanize", "github.com/dustin/go-humanize/english",
		"internal/fact", "internal/failure", "internal/host", "internal/listname", "internal/vmkey", "settings", "status",
	}
	eachImport(t, func(name, imported string) {
		if under(name, pure...) && !slices.Contains(pure, imported) && !slices.Contains(values, imported) {
			t.Errorf("%s imports %s", name, imported)
		}
	})
	eachSource(t, func(name string, file *ast.File) {
		for node := range ast.Preorder(file) {
			call, ok := node.(*ast.SelectorExpr)
			if !ok || !under(name, pure...) {
				continue
			}
			if text := types.ExprString(call); slices.Contains([]string{"time.Now", "time.Since", "time.Until", "status.Read", "status.Write"}, text) {
				t.Errorf("%s calls %s", name, text)
			}
		}
	})
}

// Only the guest agent reads a status. The runner only writes reports, and neither state machine knows of them.
func TestNoDecisionRestsOnAReport(t *testing.T) {
	for _, machine := range []string{"internal/lifecycle", "internal/plan"} {
		if importer := reachedFrom(t, machine)["internal/report"]; importer != "" {
			t.Errorf("%s reaches the report, through %s", machine, importer)
		}
	}
	eachSource(t, func(name string, file *ast.File) {
		for node := range ast.Preorder(file) {
			call, ok := node.(*ast.SelectorExpr)
			if ok && types.ExprString(call) == "status.Read" && !under(name, "internal/sim") {
				t.Errorf("%s reads a status", name)
			}
		}
	})
}
