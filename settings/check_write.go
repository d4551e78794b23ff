package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/settings/internal/document"
)

func (c checker) checkWrite(list place, files map[string]WrittenFile) {
	taken := newClaims(c.system())
	for _, target := range slices.Sorted(maps.Keys(files)) {
		at, written := list.entry(target), files[target]
		c.checkTarget(at, target, taken)
		c.checkContent(at, &written)
		c.checkOwnership(at, written)
		switch {
		case written.Mode != "":
		case len(written.SecretNames()) > 0, written.URI == "" && c.IsProtected("steps"):
			written.Mode = "0600"
		default:
			written.Mode = "0644"
		}
		files[target] = written
	}
}

func (c checker) checkTarget(at place, target string, taken claims) {
	os := c.system()
	switch unseen, slashed := unseenIn(target), os.slashed(target); {
	case !c.checkPath(at, target):
	case unseen != "":
		at.fail("its path %s", unseen)
	case !os.isAbs(target) && os.absHint(target) != "":
		c.refuse(at, "must be an absolute path%s", os.absHint(target))
	case !os.isAbs(target):
		at.fail("must be an absolute path, as in write: {/etc/app.conf: TEXT}")
	case strings.HasSuffix(slashed, "/"):
		at.fail("must be a file's path, and not end in a slash")
	case os.clean(target) != slashed:
		at.fail(`must have no ".", ".." or double slash in its path`)
	case slices.ContainsFunc(strings.Split(slashed[1:], "/"), func(part string) bool { return !isFileName(part) }):
		at.fail("must have at most 255 bytes in each part of its path")
	case hasFacts(target):
		at.fail("has a fact in its path, where nothing is filled in; write a step for each case, with an if")
	default:
		if collision := taken.add(at, target); collision != "" {
			at.fail("%s", collision)
		}
	}
}

func (c checker) checkOwnership(at place, written WrittenFile) {
	if c.system() != Windows {
		checkAccount(at.key("owner"), written.Owner, "user")
		checkAccount(at.key("group"), written.Group, "group")
		return
	}
	for _, key := range []string{"mode", "owner", "group"} {
		if at.key(key).given() {
			c.refuse(at.key(key), "is not for Windows, where a file inherits its folder's access list, "+
				"and one with a secret is for SYSTEM and administrators alone; set other rights in a run step")
		}
	}
}

func (c checker) checkContent(at place, written *WrittenFile) {
	switch _, isArtifact := written.Download("").Artifact(); {
	case written.URI != "" && written.Content != "":
		at.fail("takes content or uri, not both")
	case isArtifact:
		at.key("uri").fail("must be an http:// or https:// URL; copy a file out of an image with pull and extract")
	case written.URI != "":
		file := written.Download("file")
		c.checkSource(at, &file)
		written.SHA256 = file.SHA256
	case written.SHA256 != "":
		at.key("sha256").fail("goes with uri")
	case !at.key("content").written() && !at.key("uri").given():
		at.fail(`needs content or uri; for an empty file, write content: ""`)
	}
	for _, name := range written.SecretNames() {
		if _, exists := c.Secrets[name]; !exists && !c.secretsUnknown {
			at.key("content").fail("%s in braces is not a name under secrets in the protected settings", at.show(name, "a secret"))
		}
	}
}

func checkAccount(at place, name, kind string) {
	if name != "" && (!userName.MatchString(name) || hasControl(name)) {
		at.fail("must be one %s's name or number", kind)
	}
}

var (
	octalMode = lazy.Compile(`^(0o?)?([0-7]{3,4})$`)
	// plainlyOctal matches numbers that are too large to be permissions in decimal, where 511 is 0777.
	plainlyOctal = lazy.Compile(`^[67][0-7][0-7]$`)
)

// readMode returns permissions as four octal digits. Tools turn YAML's 0644 into the number 420, so most numbers could be either.
func readMode(n document.Node) (string, error) {
	match := octalMode().FindStringSubmatch(strings.TrimSpace(n.Text))
	switch {
	case n.Kind == document.Number && !plainlyOctal.MatchString(n.Text):
		return "", errors.New(`is a number that could be octal or decimal; write it as octal text in quotes, such as "0440"`)
	case match == nil:
		return "", errors.New(`must be permissions in octal, such as "0644"`)
	}
	return fmt.Sprintf("%04s", match[2]), nil
}

// findRivals refuses two steps that write one file, unless both have conditions. Each would keep undoing the other's work.
func findRivals(steps []Step) {
	writers := map[string][]*Step{}
	for i := range steps {
		step := &steps[i]
		for _, target := range slices.Sorted(maps.Keys(step.Write)) {
			file := systemOf(target).Fold(target)
			for _, rival := range writers[file] {
				if rival == step { // which checkTarget has said
					break
				}
				if !step.IsConditional() || !rival.IsConditional() {
					step.at.key("write").entry(target).fail("is written by %s too; give both steps an if or an unless that keeps them apart", rival.at.path)
					break
				}
				step.Rivals = append(step.Rivals, rival.Name)
			}
			writers[file] = append(writers[file], step)
		}
	}
}
