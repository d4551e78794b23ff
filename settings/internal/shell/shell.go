// Package shell tells which variables a script expects to find in its environment.
package shell

import (
	"errors"
	"io"
	"path"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The parser has no limits of its own on how much it builds and how deep it recurses.
const (
	maxSize   = 1 << 20
	maxFrames = 2000
	maxDepth  = 2000 // of the tree, in which each command of a pipeline or an && list lies deeper
)

// Needs returns the variables that a script reads, does not set, and has no default for. They are sorted.
// Where it cannot tell it names none: for another interpreter, and for a script that it cannot parse.
func Needs(script string) []string {
	if len(script) > maxSize || !isShell(script) {
		return nil
	}
	file, err := syntax.NewParser().Parse(shallowReader{strings.NewReader(script)}, "")
	if err != nil || isTooDeep(file) {
		return nil
	}
	return needed(file)
}

// isShell reports whether a script has no #! line, or one that names a shell.
func isShell(script string) bool {
	rest, hasLine := strings.CutPrefix(strings.TrimSpace(script), "#!")
	if !hasLine {
		return true
	}
	line, _, _ := strings.Cut(rest, "\n")
	for word := range strings.FieldsSeq(line) {
		program := path.Base(word)
		leadsToProgram := program == "env" || strings.HasPrefix(word, "-") || strings.Contains(word, "=")
		if !leadsToProgram {
			return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh"}, program)
		}
	}
	return false
}

func isTooDeep(file *syntax.File) bool {
	depth := 0
	tooDeep := false
	syntax.Walk(file, func(node syntax.Node) bool {
		switch {
		case node == nil: // Walk has left a node
			depth--
		case depth == maxDepth:
			tooDeep = true
			return false
		default:
			depth++
		}
		return true
	})
	return tooDeep
}

// shallowReader stops a parser that has recursed too deep, which would otherwise overflow the stack.
type shallowReader struct{ io.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	var frame [1]uintptr
	if runtime.Callers(maxFrames, frame[:]) > 0 {
		return 0, errors.New("the script is nested too deep")
	}
	return r.Reader.Read(p)
}
