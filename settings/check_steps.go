package settings

import (
	"maps"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
)

var (
	stepName     = lazy.Compile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)
	variableName = lazy.Compile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	userName     = lazy.Compile(`^[^-:/\s][^:/\r\n]*$`)
)

// outputVariable names the file for a step's outputs.
const outputVariable = "AFTERBOOT_OUTPUT"

func (c checker) checkSteps(list place, steps []Step) {
	downloads := 0
	for _, step := range steps {
		downloads += len(step.Downloads()) + len(step.Pull)
	}
	if downloads > maxDownloads {
		list.fail("has %d files and images in all, and the limit is %d", downloads, maxDownloads)
		return
	}
	earlier := earlierSteps{}
	for i := range steps {
		step, at := &steps[i], list.item(i)
		step.at = at
		step.os = step.judgedFor(c.OS())
		c.stepOS = step.os
		first := earlier.find(step.Name)
		switch {
		case !stepName.MatchString(step.Name):
			at.key("name").failForm(step.Name, "must be 1 to 64 letters, digits, dots, hyphens or underscores, starting with a letter or digit")
		case first != nil:
			at.key("name").fail("is already the name of %s; names must differ in more than case", first.at.path)
		}
		earlier.checkRerunAfter(at.key("rerunAfter"), step.RerunAfter)
		c.facts = earlier.factsOf(step)
		step.Facts = slices.Sorted(maps.Values(c.facts))
		earlier.checkCondition(at.key("if"), step.If)
		earlier.checkCondition(at.key("unless"), step.Unless)
		earlier.checkOutputs(at, step)
		if first == nil {
			earlier[strings.ToLower(step.Name)] = step
		}
		c.checkKind(at, step)
		c.checkFiles(at.key("files"), step.Files)
		c.checkEnvironment(at, step)
		c.checkExecution(at, step)
		c.checkSystem(at, step)
		checkTerminate(at, step)
		c.checkAgainstNode(at, step)
		step.waitForPackages()
	}
	checkRebootLoops(list, steps)
	findRivals(steps)
	c.checkLogins(list, steps)
	switch step := earlier.find(c.ReportSuccessAfter); {
	case c.ReportSuccessAfter == "", len(steps) == 0:
	case step == nil:
		list.fail("has no step with the name that reportSuccessAfter gives")
	case step.When == OnTerminate:
		step.at.key("when").fail("cannot be onTerminate, since reportSuccessAfter names this step")
	default:
		c.ReportSuccessAfter = step.Name
	}
}

// checkRerunAfter also spells each name as the list has it.
func (e earlierSteps) checkRerunAfter(list place, names []string) {
	for i, name := range names {
		switch at, cause := list.item(i), e.find(name); {
		case cause == nil:
			at.failForm(name, "%s is not the name of an earlier step", at.show(name, "this"))
		case cause.When == OnTerminate:
			at.fail("%s runs only when the machine goes away, so no step can follow it", at.show(name, "that step"))
		default:
			names[i] = cause.Name
		}
	}
}

// checkSecretName checks a key that names a secret, if it is given.
func (c checker) checkSecretName(at place, name string) {
	if _, exists := c.Secrets[name]; !exists && name != "" && !c.secretsUnknown {
		at.failForm(name, "must be a name under secrets in the protected settings") // not shown: it may be the secret itself
	}
}

func (c checker) checkExecution(at place, step *Step) {
	checkAccount(at.key("user"), step.User, "user")
	for i, condition := range step.WaitFor {
		switch at, name := at.key("waitFor").item(i), strings.ToLower(condition); {
		case name == WaitCloudInit && c.system() == Windows:
			c.refuse(at, "cannot be cloud-init, which Windows does not have"+onlyLinux)
		case name == WaitCloudInit, name == WaitPackageLock:
			step.WaitFor[i] = name
		case c.system().isAbs(condition):
			c.checkPath(at, condition)
		case c.system() == Windows:
			c.refuse(at, "must be %s or an absolute path%s", WaitPackageLock, Windows.absHint(condition))
		default:
			at.fail("must be %s, %s or an absolute path%s", WaitCloudInit, WaitPackageLock, Linux.absHint(condition))
		}
	}
}

func (c checker) checkEnvironment(at place, step *Step) {
	names := slices.Sorted(maps.Keys(step.Env))
	checkVariables(at.key("env"), names)
	for _, name := range names {
		if fault := c.system().variableFault(name, step.Env[name]); fault != "" && variableName.MatchString(name) {
			c.refuse(at.key("env").key(name), "%s", fault)
		}
	}
	listed := map[string]bool{}
	for i, name := range step.Secrets {
		at := at.key("secrets").item(i)
		secret, exists := c.Secrets[name]
		_, inEnv := step.Env[name]
		shown := "this" // someone may have put the secret itself here
		if variableName.MatchString(name) {
			shown = at.show(name, shown)
		}
		switch tooLong := c.system().variableFault(name, secret.Text); {
		case !exists && !c.secretsUnknown:
			at.failForm(name, "%s is not a name under secrets in the protected settings", shown)
		case inEnv:
			at.fail("%s is in the step's env as well", shown)
		case listed[name]:
			at.fail("%s is listed twice", shown)
		case tooLong != "":
			c.refuse(at, "%s %s", shown, tooLong)
		}
		listed[name] = true
	}
}

// checkVariables checks the keys of env or secrets.
func checkVariables(at place, names []string) {
	for _, name := range names {
		switch {
		case !variableName.MatchString(name):
			name, _, _ = strings.Cut(name, "=")
			at.fail("%s is not a variable name: use letters, digits and underscores, and start with no digit", at.show(name, "a key"))
		case isReserved(name):
			at.key(name).fail("is reserved: Afterboot sets AFTERBOOT_STEP and AFTERBOOT_ATTEMPT itself")
		case name == outputVariable:
			at.key(name).failIfNew("is reserved: Afterboot sets it to the file for the step's outputs")
		}
	}
}

func isReserved(variable string) bool {
	return strings.HasPrefix(variable, "AFTERBOOT_STEP") || strings.HasPrefix(variable, "AFTERBOOT_ATTEMPT")
}

// checkRebootLoops refuses a reboot that every boot is sure to reach. A check on the everyBoot step
// can end such a loop. One on a later step cannot, since rerunAfter wins over it.
func checkRebootLoops(list place, steps []Step) {
	everyBoot := map[string]int{} // the steps that run on each boot, and the step that makes them
	for i, step := range steps {
		cause := i
		certain := step.When == EveryBoot && !step.hasGuard()
		for _, name := range step.RerunAfter {
			if !certain {
				cause, certain = everyBoot[name]
			}
		}
		if !certain {
			continue
		}
		if len(step.Write) == 0 { // which sets off others only if a file has changed
			everyBoot[step.Name] = cause
		}
		at := list.item(i).key("reboot")
		switch {
		case !step.Reboot.IsCertain():
		case cause == i:
			at.fail("would reboot for ever, since the step runs on every boot; add a check, or change when")
		default:
			at.fail("would reboot for ever, since rerunAfter leads back to %s, which runs on every boot; add a check to that step",
				list.item(cause).path)
		}
	}
}
