package host

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/listname"
)

// OutputVariable names the file that takes a step's outputs.
const OutputVariable = "AFTERBOOT_OUTPUT"

// Env is a list of NAME=value pairs.
type Env []string

// Get returns a variable's value, or "".
func (e Env) Get(name string) string {
	for _, pair := range slices.Backward(e) {
		if other, value, _ := strings.Cut(pair, "="); sameVariable(other, name) {
			return value
		}
	}
	return ""
}

// With returns a copy in which name has this value.
func (e Env) With(name, value string) Env {
	return append(e.filter(func(other string) bool { return !sameVariable(other, name) }), name+"="+value)
}

// WithAbsolute makes the path in a variable absolute, if there is one, so that it means the same in a process with another folder.
func (e Env) WithAbsolute(name string) Env {
	path := e.Get(name)
	absolute, err := filepath.Abs(path)
	if path == "" || err != nil {
		return e
	}
	return e.With(name, absolute)
}

// Inheritable returns all variables but those that describe a step, which this process may be part of.
func (e Env) Inheritable() Env {
	return e.filter(func(name string) bool {
		return name != "AFTERBOOT_STEP" && name != OutputVariable && name != listname.Variable && !strings.HasPrefix(name, "AFTERBOOT_ATTEMPT")
	})
}

// Essential returns the variables that say how to reach programs, the network and the platform.
func (e Env) Essential() Env {
	return e.Inheritable().filter(func(name string) bool {
		switch strings.ToUpper(name) {
		case "PATH", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "DBUS_SYSTEM_BUS_ADDRESS":
			return true
		}
		return strings.HasPrefix(name, "AFTERBOOT_")
	})
}

// WithoutCustom leaves out the AFTERBOOT_ variables that Afterboot itself does not read.
func (e Env) WithoutCustom() Env {
	own := []string{"ROOT", "WRITE_ROOT", "RUNTIME_PATH", "PACKAGE_PROGRAM", "METADATA_ENDPOINT", "WIRESERVER_ENDPOINT", "HOSTPLUGIN_ENDPOINT"}
	return e.filter(func(name string) bool {
		rest, hasPrefix := strings.CutPrefix(name, "AFTERBOOT_")
		return !hasPrefix || slices.Contains(own, rest)
	})
}

func (e Env) filter(keep func(name string) bool) Env {
	return slices.DeleteFunc(slices.Clone(e), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !keep(name)
	})
}
