package settings

import (
	"math"
	"reflect"
	"slices"

	"github.com/afterboot/afterboot/settings/internal/document"
)

// StepsFile is the content of the stepsFrom file.
type StepsFile struct {
	Steps []Step
	// Serial is 0 if the file has none. It and Series count only if the settings are signed.
	Serial int64
	Series string
}

// ParseSteps returns the steps of [Settings.ParseStepsFile].
func (s *Settings) ParseSteps(list []byte) ([]Step, error) {
	file, err := s.ParseStepsFile(list)
	return file.Steps, err
}

// ParseStepsFile decodes and checks the content of the stepsFrom file, as [Parse] does the steps key. That is a list,
// or an object with the keys steps, serial and series. It does not check the signature. Its error is [Problems].
func (s *Settings) ParseStepsFile(list []byte) (StepsFile, error) {
	return checker{Settings: s, policy: s.Trust()}.parseStepsFile(list)
}

func (c checker) parseStepsFile(list []byte) (StepsFile, error) {
	var problems Problems
	at, node, file := readList(list, !c.IsProtected("stepsFrom"), &problems)
	at.decode(node, reflect.ValueOf(&file.Steps).Elem(), limits{})
	if len(file.Steps) == 0 {
		at.fail("the file holds no steps")
	}
	c.checkSteps(at, file.Steps)
	if c.IsSigned() && at.readable() {
		c.checkSignedList(place{at.section, ""}, file)
	}
	if len(problems) > 0 {
		return StepsFile{}, problems.with(at.section.ifNew)
	}
	return file, nil
}

// readList returns the place and the list of a stepsFrom file, which may start with "steps:", and the keys beside that.
func readList(data []byte, public bool, problems *Problems) (list place, steps document.Node, beside StepsFile) {
	s := newSection(stepsFromSection, problems)
	s.public = public
	root := place{s, ""}
	list = root.key("steps")
	file, err := s.reader.Read(data)
	if err != nil {
		list.reject("%v", err)
	}
	file = withoutAsides(file)
	found := slices.IndexFunc(file.Members, func(m document.Member) bool {
		return m.Is("steps") && (!isAbsent(m) || len(file.Members) == 1)
	})
	if found < 0 {
		return list, file, beside
	}
	for i, member := range file.Members {
		at := root.member(member.Key, i)
		switch {
		case i == found, member.Value.Kind == document.Null && !member.Value.IsLeftEmpty():
		case member.Is("steps"):
			at.fail("is given twice")
		case member.Is("serial"):
			root.key("serial").decodeOnce(member.Value, reflect.ValueOf(&beside.Serial).Elem(), limits{ranged: true, low: 1, high: math.MaxInt64})
		case member.Is("series"):
			root.key("series").decodeOnce(member.Value, reflect.ValueOf(&beside.Series).Elem(), limits{})
			checkSeries(root.key("series"), beside.Series)
		default:
			at.fail("cannot be in a stepsFrom file, which holds only steps, serial, series and x- keys; other keys go in the settings")
		}
	}
	return list, file.Members[found].Value, beside
}

// decodeOnce decodes a key that may be neither repeated nor empty.
func (p place) decodeOnce(n document.Node, v reflect.Value, l limits) {
	if p.written() {
		p.fail("is given twice")
		return
	}
	p.section.given[p.path] = p.decode(n, v, l)
	if !p.given() {
		p.fail("is empty; give it a value, or remove the key")
	}
}

// listWarnings tells of a safeguard in a stepsFrom file that these settings leave without effect.
func (s *Settings) listWarnings(steps []Step) []string {
	if s.StepsFrom == nil || s.IsSigned() || len(steps) == 0 {
		return nil
	}
	root := place{steps[0].at.section, ""}
	if root.key("serial").given() || root.key("series").given() {
		return []string{"the list's serial and series have no effect, since the settings have no signedBy"}
	}
	return nil
}

// IsList reports whether the public section is not settings but a stepsFrom file:
// a bare list of steps, or steps with nothing but serial or series beside them.
func (s Sections) IsList() bool {
	reader := newReader()
	node, _ := reader.Read(s.Public) // what cannot be read is no list
	if node = withoutAsides(node); node.Kind == document.List {
		return true
	}
	isOfSettings := func(m document.Member) bool { return !m.Is("steps") && !m.Is("serial") && !m.Is("series") }
	return node.Index("steps") >= 0 && len(node.Members) > 1 && !slices.ContainsFunc(node.Members, isOfSettings)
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
	s := &Settings{Secrets: hidden.Secrets, os: sections.OS}
	file, err := checker{Settings: s, trustUnknown: true, secretsUnknown: len(sections.Protected) == 0}.parseStepsFile(sections.Public)
	if err != nil {
		return nil, err
	}
	s.Steps = file.Steps
	s.ifNew = file.Steps[0].at.section.ifNew
	return s, nil
}
