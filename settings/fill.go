package settings

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
)

// maxContent is the most bytes that filling may put into one text.
const maxContent = 16 << 20

const unusableAdvice = "Change the fact's value, which `afterboot facts` shows, or give the step an `if` that admits only values that fit."

// Fill returns a copy of a step in which its facts stand in place of their braces, except in what it writes:
// that is for [Step.FillContent]. It holds the result to the rules for written values. Its error is a [*failure.Error].
func (s *Settings) Fill(step Step, values fact.Values) (Step, error) {
	if len(step.Facts) == 0 {
		return step, nil
	}
	f := &filler{facts: newFactSet(step.Facts), values: values, checker: checker{Settings: s, policy: s.Trust(), stepOS: step.os}}
	at := step.at.reportingTo(&f.problems)
	step.Env = maps.Clone(step.Env)
	for _, name := range slices.Sorted(maps.Keys(step.Env)) {
		step.Env[name] = f.variable(at.key("env").key(name), name, step.Env[name])
	}
	step.Files = slices.Clone(step.Files)
	for i, file := range step.Files {
		step.Files[i].URI = f.source(at.key("files").item(i), file.URI)
	}
	step.Write = maps.Clone(step.Write)
	for _, target := range slices.Sorted(maps.Keys(step.Write)) {
		written := step.Write[target]
		written.URI = f.url(at.key("write").entry(target).key("uri"), written.URI, false)
		step.Write[target] = written
	}
	step.Pull = slices.Clone(step.Pull)
	for i, item := range step.Pull {
		step.Pull[i].Image = f.image(at.key("pull").item(i), item.Image)
	}
	if step.Wait != nil {
		step.Wait = new(*step.Wait)
		step.Wait.Notify = f.answerURL(at.key("wait").key("notify"), step.Wait.Notify, false)
		step.Wait.Poll = f.answerURL(at.key("wait").key("poll"), step.Wait.Poll, true)
	}
	if f.missing != nil {
		return Step{}, f.missing
	}
	if len(f.problems) == 0 {
		f.checkSources(at, &step)
	}
	if len(f.problems) > 0 {
		return Step{}, fillFailure(f.problems[0])
	}
	return step, nil
}

func fillFailure(problem Problem) error {
	advice := problem.Advice
	problem.Advice = ""
	if problem.Untrusted {
		advice = cmp.Or(advice, "Correct the fact's value, which `afterboot facts` shows, or add that location to trustedSources.")
		return failure.New(failure.UntrustedSource, advice, "with its facts filled in, %s", problem.String())
	}
	return failure.New(failure.FactUnusable, unusableAdvice, "with its facts filled in, %s", problem.String())
}

// filler fills in one step. After a problem it goes on, with texts that are of no use.
type filler struct {
	facts    factSet
	values   fact.Values
	checker  checker // it knows no facts, so that braces in a value stay text
	problems Problems
	missing  error
}

func (f *filler) checkSources(at place, step *Step) {
	f.checker.checkFiles(at.key("files"), step.Files)
	for _, target := range slices.Sorted(maps.Keys(step.Write)) {
		if written := step.Write[target]; written.URI != "" {
			f.checker.checkSource(at.key("write").entry(target), new(written.Download(target)))
		}
	}
	for i, item := range step.Pull {
		f.checker.checkImage(at.key("pull").item(i), item.Image)
	}
}

func (f *filler) value(name fact.Name) string {
	value, exists := f.values.Get(name)
	if giver, _ := name.StepAndKey(); !exists && f.missing == nil && name.Source() == fact.Step {
		f.missing = failure.New(failure.FactMissing,
			"A step has outputs only once its script has ended well, and while it applies. See `afterboot status`.",
			"step %q has not given the output %s", giver, string(name))
	}
	if !exists && f.missing == nil {
		f.missing = failure.New(failure.FactMissing,
			"See which facts there are with `afterboot facts`. If the step is not for every machine, give it an `if` on this fact.",
			"the fact %s does not exist on this machine", string(name))
	}
	return value
}

func (f *filler) valuesOf(t template) (values []string) {
	for _, name := range t.facts {
		values = append(values, f.value(name))
	}
	return values
}

func (f *filler) variable(at place, name, text string) string {
	room := maxVariable
	filled := fact.Fill(text, func(m fact.Mention) (string, bool) {
		if !f.facts.has(m.Name) || room < 0 {
			return "", room < 0
		}
		value := f.value(m.Name)
		room -= len(value)
		return value, true
	})
	switch tooLong := f.checker.system().variableFault(name, filled); {
	case tooLong != "":
		at.fail("%s", tooLong)
	case strings.ContainsRune(filled, 0):
		at.fail("holds a NUL character, which a variable cannot")
	}
	return filled
}

func (f *filler) source(at place, uri string) string {
	if name, isArtifact := (File{URI: uri}).Artifact(); isArtifact {
		return "oci://" + f.image(at, name)
	}
	return f.url(at, uri, false)
}

func (f *filler) url(at place, text string, keepsPlaceholders bool) string {
	t := f.facts.template(text)
	if !t.hasFacts() {
		return text
	}
	filled, err := t.fillURL(f.valuesOf(t), keepsPlaceholders)
	if err != nil {
		at.fail("%v", err)
	}
	return filled
}

// answerURL fills in one of a wait's URLs.
func (f *filler) answerURL(at place, text string, keepsPlaceholders bool) string {
	filled := f.url(at, text, keepsPlaceholders)
	if t := f.facts.template(text); t.hasFactInURLHost() && len(f.problems) == 0 {
		f.checker.checkAnswerURL(at, placeholder().ReplaceAllStringFunc(filled, escapeValue), t)
	}
	return filled
}

func (f *filler) image(at place, name string) string {
	t := f.facts.template(name)
	filled, err := t.fillImage(f.valuesOf(t))
	if err != nil {
		at.fail("%v", err)
	}
	return filled
}

// FillContent returns the content of one of the step's files, with its facts and secrets in place of their braces.
// Braces in a value stay text. Its error is a [*failure.Error].
func (s Step) FillContent(content string, values fact.Values, secrets map[string]string) (string, error) {
	f := filler{facts: newFactSet(s.Facts), values: values}
	room := maxContent
	filled := fact.Fill(content, func(m fact.Mention) (value string, isFilled bool) {
		switch name, isSecret := secretIn(m.Name); {
		case room < 0, f.missing != nil:
		case isSecret:
			if value, isFilled = secrets[name]; !isFilled {
				f.missing = failure.New(failure.SecretNotFound, "Add it under secrets in the protected settings.",
					"a file's content names a secret that the settings do not have")
			}
		case f.facts.has(m.Name):
			value, isFilled = f.value(m.Name), true
		}
		room -= len(value)
		return value, isFilled
	})
	switch {
	case f.missing != nil:
		return "", f.missing
	case room < 0:
		return "", failure.New(failure.FactUnusable, "Write the file with a script instead.",
			"the facts and secrets in a file's content come to more than %d MiB", maxContent>>20)
	}
	return filled, nil
}
