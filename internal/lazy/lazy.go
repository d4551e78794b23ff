// Package lazy compiles a regular expression when it is first needed. Compiled at once, the
// program's expressions would add milliseconds to every start, though most starts need few of them.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp returns its compiled expression.
type Regexp func() *regexp.Regexp

// Compile takes an expression that must be valid.
func Compile(expression string) Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// MatchString reports whether text holds a match.
func (r Regexp) MatchString(text string) bool { return r().MatchString(text) }
