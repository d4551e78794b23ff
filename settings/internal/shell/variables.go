package shell

import (
	"path"
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// variables is what a script does with its variables.
type variables struct {
	read map[string]bool
	// own are those that the script sets, or tests for before it reads them.
	own map[string]bool
	// foreignCode is the end of the first source or eval, after which any variable may be set.
	foreignCode syntax.Pos
	// readInFunction are read at a time that the order of the text does not tell.
	readInFunction map[string]bool
	functionEnd    syntax.Pos
}

func variablesOf(file *syntax.File) *variables {
	v := &variables{read: map[string]bool{}, own: map[string]bool{}, readInFunction: map[string]bool{}}
	syntax.Walk(file, v.visit)
	return v
}

func (v *variables) needed() []string {
	var names []string
	for name := range v.read {
		names = append(names, name)
	}
	if !v.foreignCode.IsValid() {
		for name := range v.readInFunction {
			names = append(names, name)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return v.own[name] })
	slices.Sort(names)
	return slices.Compact(names)
}

func (v *variables) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.ParamExp:
		v.visitExpansion(node)
	case *syntax.CallExpr:
		v.visitCommand(node)
	case *syntax.Assign:
		if !node.Naked && !passesOn(node) {
			v.own[node.Name.Value] = true
		}
	case *syntax.DeclClause:
		for _, declared := range node.Args {
			if node.Variant.Value == "local" && declared.Naked && declared.Name != nil {
				v.own[declared.Name.Value] = true
			}
		}
	case *syntax.WordIter:
		v.own[node.Name.Value] = true
	case *syntax.BinaryArithm:
		if target, ok := node.X.(*syntax.Word); ok && node.Op == syntax.Assgn {
			v.own[target.Lit()] = true
		}
	case *syntax.UnaryTest:
		if operand, ok := node.X.(*syntax.Word); ok {
			v.visitTest(node.Op.String(), operand)
		}
	case *syntax.FuncDecl:
		if node.End().After(v.functionEnd) {
			v.functionEnd = node.End()
		}
	}
	return true
}

func (v *variables) visitExpansion(expansion *syntax.ParamExp) {
	if expansion.Param == nil || expansion.Names != 0 {
		return
	}
	name := expansion.Param.Value
	followsForeignCode := v.foreignCode.IsValid() && expansion.Pos().After(v.foreignCode)
	switch {
	case hasOperator(expansion, syntax.AssignUnset, syntax.AssignUnsetOrNull):
		v.own[name] = true
	case hasDefault(expansion), followsForeignCode:
	case v.functionEnd.After(expansion.Pos()):
		v.readInFunction[name] = true
	default:
		v.read[name] = true
	}
}

func (v *variables) visitCommand(call *syntax.CallExpr) {
	if len(call.Args) < 2 {
		return
	}
	args := call.Args[1:]
	switch call.Args[0].Lit() {
	case "read", "mapfile", "readarray", "getopts":
		for _, arg := range args {
			v.own[plainText(arg)] = true
		}
	case "printf":
		if len(args) > 1 && args[0].Lit() == "-v" {
			v.own[plainText(args[1])] = true
		}
	case "[", "test":
		for i := 1; i < len(args); i++ {
			v.visitTest(args[i-1].Lit(), args[i])
		}
	case ".", "source":
		if !setsOnlyItsOwn(plainText(args[0])) {
			v.noteForeignCode(call)
		}
	case "eval":
		v.noteForeignCode(call)
	}
}

func (v *variables) noteForeignCode(call *syntax.CallExpr) {
	if !v.foreignCode.IsValid() {
		v.foreignCode = call.End()
	}
}

// visitTest finds a script's own question whether a variable is there: -v NAME, or -n "${NAME:-}".
func (v *variables) visitTest(operator string, operand *syntax.Word) {
	if operator == "-v" {
		v.own[plainText(operand)] = true
	}
	expansion, ok := onlyPart(operand).(*syntax.ParamExp)
	if ok && hasDefault(expansion) && (operator == "-n" || operator == "-z") {
		v.own[expansion.Param.Value] = true
	}
}

// setsOnlyItsOwn reports whether a sourced file is one whose variables are well known.
func setsOnlyItsOwn(file string) bool {
	return slices.Contains([]string{"os-release", "lsb-release", "activate"}, path.Base(file))
}

// passesOn reports whether an assignment is NAME=$NAME, which gives the variable no value.
func passesOn(assign *syntax.Assign) bool {
	expansion, ok := onlyPart(assign.Value).(*syntax.ParamExp)
	return ok && expansion.Param != nil && expansion.Param.Value == assign.Name.Value && !hasDefault(expansion)
}

func hasDefault(expansion *syntax.ParamExp) bool {
	return hasOperator(expansion, syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AlternateUnset, syntax.AlternateUnsetOrNull)
}

func hasOperator(expansion *syntax.ParamExp, operators ...syntax.ParExpOperator) bool {
	return expansion.Param != nil && expansion.Exp != nil && slices.Contains(operators, expansion.Exp.Op)
}

// onlyPart returns what a word consists of, without its double quotes. It is nil if that is more than one thing.
func onlyPart(word *syntax.Word) syntax.WordPart {
	if word == nil || len(word.Parts) != 1 {
		return nil
	}
	if quoted, ok := word.Parts[0].(*syntax.DblQuoted); ok && len(quoted.Parts) == 1 {
		return quoted.Parts[0]
	}
	return word.Parts[0]
}

// plainText returns a word without its quotes, or "" if it is not plain text.
func plainText(word *syntax.Word) string {
	switch part := onlyPart(word).(type) {
	case *syntax.Lit:
		return part.Value
	case *syntax.SglQuoted:
		return part.Value
	}
	return ""
}
