package settings

import (
	"net/url"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/trust"
)

var sha256Hex = lazy.Compile(`^[0-9a-f]{64}$`)

// maxFolders is how deep a file's name may lie within the step's folder.
const maxFolders = 32

func (c checker) checkFiles(at place, files []File) {
	taken := newClaims(c.system())
	for i := range files {
		file, at := &files[i], at.item(i)
		named := file.Name != ""
		wellFormed := c.checkSource(at, file)
		_, isArtifact := file.Artifact()
		switch {
		case named && !isFilePath(file.Name):
			at.key("name").fail(`must be a file name, or a path within the step's folder such as web/main.yml, `+
				`with no "." or "..", at most %d folders and at most 255 bytes in each part`, maxFolders)
		case file.Extract && strings.Contains(file.Name, "/"):
			at.key("name").fail("cannot have a folder with extract, since an archive is unpacked in the step's folder itself")
		case !wellFormed, isArtifact && !named: // an artifact names its own files
		case !named && c.isNamedByFact(*file): // Fill names it
		case !isFilePath(file.Name):
			at.fail("has a URL that does not end in a file name; give it a name")
		case hasControl(file.Name):
			at.fail("has a line break or another control character in its name")
		case named && c.system().pathFault(file.Name) != "":
			c.refuse(at.key("name"), "%s", c.system().pathFault(file.Name))
		case c.system().pathFault(file.Name) != "":
			c.refuse(at, "has a URL that does not end in a file name that Windows allows; give it a name")
		default:
			if collision := taken.add(at, file.Name); collision != "" {
				c.refuse(at, "%s; give one of them another name", collision)
			}
		}
	}
}

// claims are the paths that a step writes and the folders above them, each with the entry that needs it.
type claims struct {
	os             OS
	paths, folders map[string]place
}

func newClaims(os OS) claims {
	return claims{os: os, paths: map[string]place{}, folders: map[string]place{}}
}

func (c claims) has(name string) bool {
	_, isTaken := c.paths[c.os.Fold(name)]
	return isTaken
}

// add says how a clean path collides with an earlier one, or returns "".
func (c claims) add(at place, name string) (collision string) {
	name = c.os.Fold(name)
	if first, ok := c.paths[name]; ok {
		return "has the same name as " + first.path
	}
	if first, ok := c.folders[name]; ok {
		return "has the name of a folder that " + first.path + " needs"
	}
	for end := strings.LastIndexByte(name, '/'); end > 0; end = strings.LastIndexByte(name[:end], '/') {
		if first, ok := c.paths[name[:end]]; ok {
			return "needs a folder with the name of " + first.path
		}
		c.folders[name[:end]] = at
	}
	c.paths[name] = at
	return ""
}

func (c checker) checkStepsFrom(at place, file *File) {
	c.checkSource(at, file)
	if file.Extract {
		at.key("extract").fail("does not apply here: the file itself must be the list of steps")
	}
}

// checkSource checks where a file comes from, fills in its name, and reports whether it has a URL.
func (c checker) checkSource(at place, file *File) bool {
	file.SHA256 = strings.ToLower(file.SHA256)
	pinned := file.SHA256 != "" || at.key("sha256").given()
	at.key("sha256").checkForm(file.SHA256, sha256Hex, "64 hexadecimal digits")
	c.checkAnonymous(at.key("anonymous"), file)
	if uri := at.key("uri"); uri.given() || !uri.readable() { // written as an object
		at = uri
	}
	if name, ok := file.Artifact(); ok {
		c.checkImage(at, name)
		return true
	}
	if strings.Contains(file.URI, " https://") || strings.Contains(file.URI, " http://") { // as PowerShell makes a string of an array
		at.fail("has more than one URL; write them as a list")
		return false
	}
	uri, ok := c.sampleURL(at, file.URI)
	if !ok {
		return false
	}
	u := webURL(at, uri)
	if u == nil {
		return false
	}
	if file.Name == "" && !c.isNamedByFact(*file) {
		file.Name = nameFromURL(uri)
	}
	c.checkTrust(at, u, pinned)
	return true
}

// isNamedByFact reports whether the last segment of a file's URL has a fact.
func (c checker) isNamedByFact(file File) bool {
	path := splitURL(c.facts.template(file.URI).text).path
	return strings.Contains(path[strings.LastIndexByte(path, '/')+1:], gap)
}

// checkAnonymous insists on a reason to trust a blob that anyone could have published.
func (c checker) checkAnonymous(at place, file *File) {
	_, isArtifact := file.Artifact()
	isVouchedFor := file.SHA256 != "" || len(c.TrustedSources) > 0 || c.trustUnknown
	switch {
	case !file.Anonymous:
	case isArtifact:
		at.fail(`is not for an oci:// artifact; give its host "anonymous": true under registries`)
	case !isVouchedFor:
		at.fail("needs a sha256, or the file's location in trustedSources, since anyone can publish a public blob")
	}
}

func (c checker) checkTrust(at place, u *url.URL, pinned bool) {
	err := c.policy.Check(u, pinned)
	if err == nil || c.trustUnknown {
		return
	}
	if hasMisjoinedSAS(u.String()) { // err would show the signature
		at.fail(misjoinedSAS)
		return
	}
	problem := at.problem("%v", err)
	if !at.section.public {
		problem.Message = strings.ReplaceAll(problem.Message, trust.Display(u.String()), "the URL")
	}
	problem.Untrusted = true
	problem.Advice = trust.ServiceAdvice(u)
	at.report(problem)
}

// nameFromURL returns what follows the last slash once the path is decoded, as Custom Script does.
func nameFromURL(uri string) string {
	u, err := url.Parse(uri)
	if err != nil {
		return ""
	}
	return u.Path[strings.LastIndex(u.Path, "/")+1:]
}
