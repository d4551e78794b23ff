package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/afterboot/afterboot/settings/internal/document"
)

// stray reports a key that the struct t does not have.
func (p place) stray(member document.Member, t reflect.Type) {
	message := "unknown key"
	if advice := adviceOn(member.Key, t); advice != "" {
		message += "; " + advice
	}
	if p.section.name == publicSection && holdsProtected(member) {
		message += ". The protected values here are not encrypted: if they were deployed, anyone who can read the VM can read them, so replace them"
	}
	problem := p.problem("%s", message)
	p.section.strays[problem] = true
	p.report(problem)
}

// mistake is keys that people bring from templates and from other tools, and what to do with them.
type mistake struct{ keys, advice string }

var mistakes = map[reflect.Type][]mistake{
	reflect.TypeFor[Settings](): {
		{"protectedSettings protected", "protected settings go beside the extension's settings, not in them: " +
			"in a template's protectedSettings property, or in a file of their own for --protected-settings or --protected"},
		{"settings publicSettings public properties resources runtimeSettings handlerSettings",
			"give only the keys of the settings themselves, without this wrapper around them"},
		{"publisher type typeHandlerVersion autoUpgradeMinorVersion enableAutomaticUpgrade forceUpdateTag provisionAfterExtensions " +
			"suppressFailures protectedSettingsFromKeyVault apiVersion location dependsOn",
			"it belongs to the extension's resource, outside its settings"},
		{"source commandId scriptUri parameters protectedParameters runAsUser asyncExecution treatFailureAsDeploymentFailure",
			"it is Run Command's; write a step with run, files, env, secrets and user"},
		{"timeoutInSeconds", "it is Run Command's; use deadline, or a step's timeout"},
		{"outputBlobUri errorBlobUri", "it is Run Command's; use outputUri"},
		{"enableInternalDNSCheck", "it is for version 1 of Custom Script; remove it"},
		{"runcmd bootcmd", "it is cloud-init's; pass that as the VM's custom data, or write steps"},
		{"writeFiles", "it is cloud-init's; use a step with write"},
		{"include includes", "it is an item of steps, as in - include: FILE"},
		{"vars variables anchors definitions defaults", "put YAML anchors under a key that starts with x-"},
		{"serial", "it belongs in the signed list, beside steps"},
		{"files", "it belongs in a step; with commandToExecute or script, use fileUris"},
		{"timeout", "it belongs in a step; for the whole request, use deadline"},
	},
	reflect.TypeFor[Step](): {
		{"commandToExecute script command commands cmd inline " + shellKey, "a step's script goes in run"},
		{"fileUris", "a step's downloads go in files"},
		{"dependsOn needs after", "steps run in their order; to repeat this one after another, use rerunAfter"},
		{"creates onlyIf notIf", "use check for a command, and if or unless for facts"},
		{"condition conditions", "use if or unless"},
		{"writeFiles copy template", "use write"},
		{"package install " + packageKeys, "use packages"},
		{"includes import uses includeTasks importTasks", "use include"},
		{"uninstall cleanup rollback", "use undo"},
		{"outputs register", "a script appends KEY=VALUE lines to the file $AFTERBOOT_OUTPUT"},
		{"runAs runAsUser becomeUser", "use user"},
		{"ignoreErrors", "use continueOnError"},
		{"displayName id", "use name"},
	},
	reflect.TypeFor[File](): {
		{"source src", "use uri"},
		{"checksum hash digest", "use sha256"},
		{"path dest destination", "use name, which is a path within the step's folder"},
	},
	reflect.TypeFor[WrittenFile](): {
		{"source src", "use uri, or content: {file: PATH}"},
		{"text data", "use content"},
		{"checksum hash digest", "use sha256"},
		{"permissions perms", "use mode"},
		{"user", "use owner"},
		{"path dest destination", "a file's path is its key under write"},
	},
}

// adviceOn says what may have been meant by a key that the struct t does not have, or returns "".
func adviceOn(key string, t reflect.Type) string {
	key = plainSpelling(key)
	for _, mistake := range mistakes[t] {
		if slices.Contains(strings.Fields(strings.ToLower(mistake.keys)), key) {
			return mistake.advice
		}
	}
	var advice []string
	hasKey := func(h home) bool { return indexOfField(fieldsOf(h.typ), key) >= 0 }
	if i := slices.IndexFunc(homes[t], hasKey); i >= 0 {
		advice = append(advice, "it belongs "+homes[t][i].where)
	}
	var names []string
	for _, f := range fieldsOf(t) {
		names = append(names, f.name)
	}
	if name := nearest(key, names); name != "" {
		advice = append(advice, fmt.Sprintf("the nearest known key is %q", name))
	}
	return strings.Join(advice, "; here ")
}

// plainSpelling makes one word of run_as, run-as and runAs.
func plainSpelling(key string) string {
	const longest = 64
	return strings.ToLower(separators.Replace(key[:min(len(key), longest)]))
}

var separators = strings.NewReplacer("_", "", "-", "")

// home is a struct, and how to say where its keys go.
type home struct {
	typ   reflect.Type
	where string
}

var (
	inItsStep  = home{reflect.TypeFor[Step](), "to the step, one level up"}
	atTopLevel = home{reflect.TypeFor[Settings](), "at the top level"}
)

// homes has, for each struct, those whose keys may stand in it by being one level too high or too low.
var homes = map[reflect.Type][]home{
	reflect.TypeFor[Settings](): {
		{reflect.TypeFor[Step](), "in a step, under steps"},
		{reflect.TypeFor[Identity](), "under managedIdentity"},
		{reflect.TypeFor[Kubernetes](), "under kubernetes"},
		{reflect.TypeFor[File](), "under stepsFrom, or in an entry of a step's files"},
	},
	reflect.TypeFor[Step](): {
		{reflect.TypeFor[Wait](), "under wait"},
		{reflect.TypeFor[File](), "in an entry of files"},
		{reflect.TypeFor[Image](), "in an entry of pull"},
		{reflect.TypeFor[WrittenFile](), "under a file's path in write"},
		atTopLevel,
	},
	reflect.TypeFor[File]():        {inItsStep},
	reflect.TypeFor[Image]():       {inItsStep},
	reflect.TypeFor[WrittenFile](): {inItsStep},
	reflect.TypeFor[Include]():     {{reflect.TypeFor[Step](), "to a step in the included file; an include takes only env, if and unless"}},
	reflect.TypeFor[Wait]():        {inItsStep},
	reflect.TypeFor[Kubernetes]():  {atTopLevel},
	reflect.TypeFor[Identity]():    {atTopLevel},
}

// nearest returns the name that key is most likely a slip for, or "" if none is near.
func nearest(key string, names []string) string {
	const slip = 2 // edits, as when two letters change places
	stem := strings.TrimSuffix(key, "y")
	best := ""
	fewest := max(min(slip, len(key)/2), len(key)/4) + 1
	for _, known := range names {
		name := plainSpelling(known)
		edits := levenshtein.ComputeDistance(key, name)
		isPart := len(key) >= 3 && strings.Contains(name, stem)    // as "command" and "retry" are
		isLonger := len(name) >= 3 && strings.HasPrefix(key, name) // as "environment" is
		if isPart || isLonger {
			edits = min(edits, slip, len(key)/2)
		}
		if edits < fewest {
			best = known
			fewest = edits
		}
	}
	return best
}

// holdsProtected reports whether a key is, or has within it, values that were meant to be encrypted.
func holdsProtected(member document.Member) bool {
	if slices.Contains([]string{"protectedsettings", "protected", "protectedparameters"}, plainSpelling(member.Key)) {
		return true
	}
	inItem := func(item document.Node) bool { return holdsProtected(document.Member{Value: item}) }
	return slices.ContainsFunc(member.Value.Members, holdsProtected) || slices.ContainsFunc(member.Value.Items, inItem)
}
