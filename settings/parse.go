package settings

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings/internal/document"
)

// Parse decodes both sections, checks them and fills in defaults. It does no I/O.
// Its error is [Problems].
func Parse(sections Sections) (*Settings, error) {
	var s, hidden Settings
	var problems Problems
	public := newSection(publicSection, &problems).decode(sections.Public, &s)
	protected := newSection(protectedSection, &problems).decode(sections.Protected, &hidden)
	if !public.readable() || !protected.readable() || public.section.isSwamped() {
		return nil, problems // with half of the settings unknown, most rules would mislead
	}

	for _, f := range fieldsOf(reflect.TypeFor[Settings]()) {
		switch at := public.key(f.name); {
		case at.given() && f.protected:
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
		return nil, problems.with(s.ifNew)
	}
	if !s.SkipDos2Unix {
		s.Script = s.Script.fromPowerShell()
	}
	return &s, nil
}

// IsCustomScript reports whether these are Custom Script's settings rather than steps.
func (s *Settings) IsCustomScript() bool { return s.CommandToExecute != "" || len(s.Script) > 0 }

// CustomScriptFiles returns fileUris with their names. Of two with one name, the later wins.
func (s *Settings) CustomScriptFiles() []File {
	var files []File
	taken := map[string]bool{}
	for _, uri := range slices.Backward(s.FileURIs) {
		if name := nameFromURL(uri); !taken[name] {
			files, taken[name] = append(files, File{URI: uri, Name: name}), true
		}
	}
	slices.Reverse(files)
	return files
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

// ParseSteps decodes and checks the content of the stepsFrom file, as [Parse] does the steps key.
// That is a list, or an object with only the key steps. Its error is [Problems].
func (s *Settings) ParseSteps(list []byte) ([]Step, error) {
	return checker{Settings: s, policy: s.Trust()}.parseSteps(list)
}

func (c checker) parseSteps(list []byte) ([]Step, error) {
	var steps []Step
	var problems Problems
	at, node := readList(list, !c.IsProtected("stepsFrom"), &problems)
	at.decode(node, reflect.ValueOf(&steps).Elem(), limits{})
	if len(steps) == 0 {
		at.fail("the file holds no steps")
	}
	c.checkSteps(at, steps)
	if len(problems) > 0 {
		return nil, problems.with(at.section.ifNew)
	}
	return steps, nil
}

// readList returns the place and the list of a stepsFrom file, which may start with "steps:".
func readList(data []byte, public bool, problems *Problems) (place, document.Node) {
	s := newSection(stepsFromSection, problems)
	s.public = public
	list := place{s, "steps"}
	file, err := s.reader.Read(data)
	if err != nil {
		list.reject("%v", err)
	}
	found := slices.IndexFunc(file.Members, func(m document.Member) bool {
		return m.Is("steps") && (!isAbsent(m) || len(file.Members) == 1)
	})
	if found < 0 {
		return list, file
	}
	for i, member := range file.Members {
		at := place{s, ""}.member(member.Key, i)
		switch {
		case i == found, member.Value.Kind == document.Null && !member.Value.IsLeftEmpty():
		case member.Is("steps"):
			at.fail("is given twice")
		default:
			at.fail("cannot be in a stepsFrom file, which holds only steps; other keys go in the settings")
		}
	}
	return list, file.Members[found].Value
}

// IsList reports whether the public section is not settings but a bare list of steps, as a stepsFrom file is.
func (s Sections) IsList() bool {
	reader := newReader()
	node, _ := reader.Read(s.Public) // what cannot be read is no list
	return node.Kind == document.List
}

// ParseList checks a public section that [Sections.IsList], without the settings that will name it
// in stepsFrom. So it cannot judge where files and images come from, nor, without a protected
// section, the names of secrets. The result has only Steps and Secrets. Its error is [Problems].
func ParseList(sections Sections) (*Settings, error) {
	var hidden Settings
	var problems Problems
	newSection(protectedSection, &problems).decode(sections.Protected, &hidden)
	if len(problems) > 0 {
		return nil, problems
	}
	s := &Settings{Secrets: hidden.Secrets}
	steps, err := checker{Settings: s, trustUnknown: true, secretsUnknown: len(sections.Protected) == 0}.parseSteps(sections.Public)
	if err != nil {
		return nil, err
	}
	s.Steps = steps
	s.ifNew = steps[0].at.section.ifNew
	return s, nil
}
