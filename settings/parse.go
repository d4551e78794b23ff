package settings

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/trust"
)

// Parse decodes both sections, checks them and fills in defaults. It does no I/O.
// Its error is [Problems].
func Parse(sections Sections) (*Settings, error) {
	s, problems := decodeAndCheck(sections)
	if len(problems) > 0 {
		return nil, problems
	}
	if !s.SkipDos2Unix {
		s.Script = s.Script.fromPowerShell()
	}
	return s, nil
}

// decodeAndCheck returns the settings in spite of their problems, unless a section cannot be read at all.
func decodeAndCheck(sections Sections) (*Settings, Problems) {
	var hidden Settings
	s := Settings{os: sections.OS}
	var problems Problems
	public := newSection(publicSection, &problems).decode(sections.Public, &s)
	protected := newSection(protectedSection, &problems).decode(sections.Protected, &hidden)
	if !public.readable() || !protected.readable() || public.section.isSwamped() {
		return nil, problems // with half of the settings unknown, most rules would mislead
	}

	for _, f := range fieldsOf(reflect.TypeFor[Settings]()) {
		switch at := public.key(f.name); {
		case at.given() && f.protected && !s.onlyRefers(f):
			at.fail("must be in the protected settings, since anyone who can read the VM can read the public ones")
		case at.given() && protected.key(f.name).given():
			at.fail("is in both the public and the protected settings; keep one")
		}
		if protected.key(f.name).given() {
			fieldValue(reflect.ValueOf(&s), f).Set(fieldValue(reflect.ValueOf(&hidden), f))
			s.protected = append(s.protected, f.name)
		}
	}

	c := checker{Settings: &s, public: public, hidden: protected}
	if s.IsCustomScript() { // Custom Script lets other keys inside managedIdentity pass
		problems = slices.DeleteFunc(problems, func(p Problem) bool {
			return strings.HasPrefix(p.Path, "managedIdentity.") && c.at("managedIdentity").section.strays[p]
		})
	}
	c.checkSettings()
	s.ifNew = slices.Concat(public.section.ifNew, protected.section.ifNew)
	if len(problems) > 0 {
		return &s, problems.with(s.ifNew)
	}
	return &s, nil
}

// IsProtected reports whether a top-level key, such as "steps", came in the protected section.
func (s *Settings) IsProtected(key string) bool {
	return slices.ContainsFunc(s.protected, func(name string) bool { return strings.EqualFold(name, key) })
}

// Trust returns the rules on where files and images may come from.
func (s *Settings) Trust() trust.Policy {
	return trust.Policy{
		Sources: s.TrustedSources, StorageEndpoints: s.StorageEndpoints, Registries: slices.Sorted(maps.Keys(s.Registries)),
		Account: s.StorageAccountName, CustomScript: s.IsCustomScript(),
	}
}
