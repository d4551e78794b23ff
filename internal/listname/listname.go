// Package listname has the names that tell one owner's list of steps from another's.
package listname

import (
	"errors"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
)

// Name is in lower case, and is fit for a path and for a URL as it is.
type Name string

// Default is the list of the extension, and of a command that names none.
const Default Name = "default"

// Variable tells a step its list. A command that the step calls takes that list, unless it names another.
const Variable = "AFTERBOOT_LIST"

// form allows as many characters as a VM Application's name can have.
var form = lazy.Compile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,78}[A-Za-z0-9])?$`)

// Parse ignores case, as Azure does in the names that lists are called after.
func Parse(text string) (Name, error) {
	if !form().MatchString(text) {
		return "", errors.New("a list's name is 1 to 80 letters, digits, dots, hyphens or underscores, and starts and ends with a letter or digit")
	}
	return Name(strings.ToLower(text)), nil
}

// command matches, in a message, one that acts on a list and names none.
var command = lazy.Compile("`afterboot (adopt|apply|clean|logs|plan|remove|rerun|signal|status|turns)\\b[^`]*`")

// InCommands makes the commands that a message quotes act on this list.
func (n Name) InCommands(message string) string {
	if n == Default {
		return message
	}
	return command().ReplaceAllStringFunc(message, func(quoted string) string {
		if strings.Contains(quoted, " --name") || strings.Contains(quoted, " --all") {
			return quoted
		}
		return strings.TrimSuffix(quoted, "`") + " --name " + string(n) + "`"
	})
}
