package shell

import (
	"maps"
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
	// ownInFunction are assigned before a command, for that alone. It may be a function.
	ownInFunction map[string]bool
}

// needed returns what a script reads and does not set, sorted.
func needed(file *syntax.File) []string {
	v := &variables{read: map[string]bool{}, own: map[string]bool{}, readInFunction: map[string]bool{}, ownInFunction: map[string]bool{}}
	syntax.Walk(file, v.visit)
	for name := range v.readInFunction {
		if !v.foreignCode.IsValid() && !v.ownInFunction[name] {
			v.read[name] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.read)), func(name string) bool { return v.own[name] })
}

func (v *variables) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.ParamExp:
		v.visitExpansion(node)
	case *syntax.CallExpr:
		v.visitCommand(node)
	case *syntax.DeclClause:
		noteAssigned(v.own, node.Args)
		for _, declared := range node.Args {
			if node.Variant.Value == "local" && declared.Naked && declared.Name != nil {
				v.own[declared.Name.Value] = true
			}
			if declared.Name == nil && declared.Value.Lit() == "" { // as in export $(cat .env)
				v.noteForeignCode(node)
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

// noteAssigned adds the variables that get a value which does not depend on their old one.
func noteAssigned(names map[string]bool, assigns []*syntax.Assign) {
	for _, assign := range assigns {
		if !assign.Naked && !readsItself(assign) {
			names[assign.Name.Value] = true
		}
	}
}

func (v *variables) visitCommand(call *syntax.CallExpr) {
	if len(call.Args) == 0 {
		noteAssigned(v.own, call.Assigns)
		return
	}
	noteAssigned(v.ownInFunction, call.Assigns)
	if len(call.Args) == 1 {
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

func (v *variables) noteForeignCode(command syntax.Node) {
	if !v.foreignCode.IsValid() {
		v.foreignCode = command.End()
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
	return slices.Contains([]string{"os-release", "lsb-release", "activate", "profile", "nvm.sh"}, path.Base(file))
}

// readsItself reports whether an assignment needs the variable's old value, as NAME=$(trim "$NAME") does.
func readsItself(assign *syntax.Assign) (reads bool) {
	syntax.Walk(assign, func(node syntax.Node) bool {
		if expansion, ok := node.(*syntax.ParamExp); ok && expansion.Param != nil && expansion.Param.Value == assign.Name.Value {
			reads = reads || !hasDefault(expansion)
		}
		return !reads
	})
	return reads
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
