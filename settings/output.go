package settings

import (
	"slices"
	"strings"
)

func (c checker) checkLabel() {
	if len(c.Label) > MaxLabel {
		c.at("label").fail("must not be longer than %d bytes", MaxLabel)
	}
}

// wayToOutput has the keys that say where outputUri is, how it is reached, and which credential it gets.
var wayToOutput = []string{"outputUri", "managedIdentity", "storageAccountName", "storageAccountKey", "storageEndpoints", "proxy", "caCertificates"}

// Output returns what it takes to tell outputUri of settings that cannot be used. It is nil if a section cannot be read at all.
// Its OutputURI is set only if every key on the way there is valid, and its Label only if that is. Nothing may be run from it.
func (s Sections) Output() *Settings {
	read, problems := decodeAndCheck(s)
	if read == nil {
		return nil
	}
	// While one of these is wrong, outputUri has not been held against the rules.
	unchecked := []string{"trustedSources", "registries"}
	if problems.concern(slices.Concat(wayToOutput, unchecked)...) || len(problems) >= maxProblems {
		read.OutputURI = ""
	}
	if problems.concern("label") {
		read.Label = ""
	}
	return read
}

// concern reports whether there is a problem in or below one of these top-level keys.
func (p Problems) concern(keys ...string) bool {
	return slices.ContainsFunc(p, func(problem Problem) bool {
		top, _, _ := strings.Cut(problem.Path, ".")
		top, _, _ = strings.Cut(top, "[")
		return slices.ContainsFunc(keys, func(key string) bool { return strings.EqualFold(key, top) })
	})
}
