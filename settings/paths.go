package settings

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
)

// This file has the rules for a system's paths and file names. They are the same on whatever system does the checking.

// escaped is the pattern of what JSON or YAML make of a backslash and a letter, as in "\temp" and "\Program Files".
const escaped = `[\p{Cc}\p{Zl}\p{Zp}]`

var (
	onDrive = lazy.Compile(`^[A-Za-z]:[\\/]`)
	// deviceName matches what Windows takes for a device, in any folder and with any extension.
	deviceName = lazy.Compile(`^(?i)(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)`)
	// windowsPathSlips are the paths that Windows knows, and that are not on one of the machine's drives.
	windowsPathSlips = []struct {
		pattern lazy.Regexp
		hint    string
	}{
		{lazy.Compile(`^[\\/]{2}[?.][\\/]`), "and not a device path"},
		{lazy.Compile(`^[\\/]{2}`), "and not on a network share, which only a script can log in to"},
		{lazy.Compile(`^[A-Za-z]:.*` + escaped), "with each backslash twice if it is within double quotes"},
		{lazy.Compile(`^[A-Za-z]:`), "with a backslash after the drive's letter"},
		{lazy.Compile(`^(%|\$)`), "since no variable is filled in"},
	}
)

// isAbs reports whether a path starts at the root, or at that of a drive.
func (o OS) isAbs(name string) bool {
	if o == Windows {
		return onDrive.MatchString(name)
	}
	return path.IsAbs(name)
}

// absHint ends the sentence that asks for an absolute path in place of this one.
func (o OS) absHint(name string) string {
	switch {
	case o != Windows && onDrive.MatchString(name):
		return onLinux + ", and this one is for Windows"
	case o != Windows:
		return ""
	}
	const example = ` on Windows, such as C:\Tools\app`
	for _, slip := range windowsPathSlips {
		if slip.pattern.MatchString(name) {
			return example + ", " + slip.hint
		}
	}
	return example
}

// slashed returns a path with a forward slash for each separator.
func (o OS) slashed(name string) string {
	if o == Windows {
		return strings.ReplaceAll(name, `\`, "/")
	}
	return name
}

// clean is [path.Clean] for an absolute path. Its result has forward slashes, and ends in one only at a root.
func (o OS) clean(name string) string {
	if name = o.slashed(name); o == Windows && o.isAbs(name) {
		return name[:len("C:")] + path.Clean(name[len("C:"):])
	}
	return path.Clean(name)
}

// Fold returns one spelling for all those of a name or a clean path that mean the same file, or the same variable.
func (o OS) Fold(name string) string {
	if o == Windows {
		return strings.ToUpper(o.slashed(name))
	}
	return name
}

// systemOf tells by an absolute path which system it is for.
func systemOf(name string) OS {
	if onDrive.MatchString(name) {
		return Windows
	}
	return Linux
}

// IsFileName reports whether a file or a folder can have this name, and is then found under no other.
func (o OS) IsFileName(name string) bool { return isFileName(name) && o.nameFault(name) == "" }

// AllowsNamesIn reports whether each part of a relative path with forward slashes can name a file, and that file alone.
func (o OS) AllowsNamesIn(name string) bool { return o.pathFault(name) == "" }

// nameFault says what this system has against a name that is one part of a path, as a predicate. It is "" if there is nothing.
func (o OS) nameFault(name string) string {
	switch {
	case o != Windows, name == ".", name == "..":
		return ""
	case strings.Contains(name, `\`):
		return "has a backslash; write a folder with a forward slash"
	case strings.ContainsAny(name, `<>:"|?*`), hasControl(name):
		return `has one of < > : " | ? * or a control character, which Windows allows in no name`
	case strings.HasSuffix(name, "."), strings.HasSuffix(name, " "):
		return "has a name that ends in a dot or a space, which Windows would drop"
	case deviceName.MatchString(name):
		return "has a name that Windows keeps for a device, such as CON, AUX, NUL or COM1"
	}
	return ""
}

// pathFault is nameFault for each part of a path with forward slashes.
func (o OS) pathFault(name string) string {
	for part := range strings.SplitSeq(name, "/") {
		if fault := o.nameFault(part); fault != "" {
			return fault
		}
	}
	return ""
}

// checkPath reports whether a path is fit for the system and for a message. A control character in one is
// a slip, such as the line break that ends a YAML block, or the \t that JSON makes of a backslash.
func (c checker) checkPath(at place, name string) bool {
	os, fault := c.system(), ""
	switch {
	case hasControl(name) && os == Windows:
		fault = `must not hold a control character; within double quotes, write each backslash twice or use forward slashes`
	case hasControl(name):
		fault = "must not hold a line break or another control character"
	case len(name) > maxPath && os == Windows:
		fault = fmt.Sprintf("must not hold a path longer than %d bytes", maxPath)
	case len(name) > maxPath:
		fault = fmt.Sprintf("must not hold a path longer than the %d bytes that Linux allows", maxPath)
	case os == Windows && os.isAbs(name):
		fault = os.pathFault(os.slashed(name[len("C:"):]))
	}
	if fault != "" {
		c.refuse(at, "%s", fault)
	}
	return fault == ""
}

func isFilePath(name string) bool {
	if len(name) > maxPath || strings.Count(name, "/") > maxFolders {
		return false
	}
	return !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return !isFileName(part) })
}

func isFileName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= 255 && !strings.ContainsAny(name, "/\x00")
}
