package internal_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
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
		"handler":             {"cmd"},
		"internal/runner":     {"cmd", "handler"},
		"internal/step":       {"cmd", "internal/runner", "internal/step", "internal/sim"},
		"internal/sim":        {"cmd/afterboot-sim", "internal/sim"},
		"internal/host/linux": {"internal/app", "cmd/afterboot/machine_linux.go", "internal/host/linux", "internal/sim"},
		"internal/growth":     nil,
		"internal/mutate":     nil,
		"integration-test":    nil,
	}
	eachImport(t, func(name, imported string) {
		for target, allowed := range importers {
			if under(imported, target) && !under(name, allowed...) {
				t.Errorf("%s imports %s, which is only for tests and %q", name, imported, allowed)
			}
		}
	})
}

func TestThePlanImportsNoMeansOfIO(t *testing.T) {
	// Of checkpoint it takes the records' types and the key, and never the store.
	pure := []string{"cmp", "fmt", "maps", "slices", "strconv", "strings", "internal/checkpoint", "internal/failure", "settings"}
	eachImport(t, func(name, imported string) {
		if under(name, "internal/plan") && !slices.Contains(pure, imported) {
			t.Errorf("%s imports %s", name, imported)
		}
	})
}

func TestOnlyHostKnowsLinux(t *testing.T) {
	linux := []string{"internal/host/linux", "internal/sim", "cmd/afterboot-sim"}
	// These name only signals and error numbers that Go has on every system.
	portable := []string{"cmd/afterboot/main.go", "internal/failure/failure.go", "internal/reserve/reserve.go"}
	eachImport(t, func(name, imported string) {
		if under(imported, "syscall", "golang.org/x/sys", "os/exec", "os/user") && !under(name, linux...) && !under(name, portable...) {
			t.Errorf("%s imports %s", name, imported)
		}
	})
	systemPath := regexp.MustCompile(`^/(bin|dev|etc|lib|opt|proc|run|sbin|sys|tmp|usr|var)(/|$)`)
	eachSource(t, func(name string, file *ast.File) {
		if under(name, linux...) || name == "settings/node.go" { // which compares the settings' own text, on any system
			return
		}
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok {
				if text, _ := strconv.Unquote(literal.Value); systemPath.MatchString(text) {
					t.Errorf("%s names %s", name, text)
				}
			}
		}
	})
}
