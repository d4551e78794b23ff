package settings

import (
	"net/url"
	"strings"

	"github.com/afterboot/afterboot/internal/fetch/trust"
)

var sha256Hex = newPattern(`^[0-9a-f]{64}$`)

func (c checker) checkFiles(at place, files []File) {
	taken := map[string]place{}
	for i := range files {
		file, at := &files[i], at.item(i)
		named := file.Name != ""
		wellFormed := c.checkSource(at, file)
		first, repeated := taken[file.Name]
		_, isArtifact := file.Artifact()
		switch {
		case named && !isFileName(file.Name):
			at.key("name").fail("must be a file name of at most 255 bytes, without a folder")
		case !wellFormed, isArtifact && !named: // an artifact names its own files
		case !isFileName(file.Name):
			at.fail("has a URL that does not end in a file name; give it a name")
		case hasControl(file.Name):
			at.fail("has a line break or another control character in its name")
		case repeated:
			at.fail("has the same name as %s; give one of them another name", first.path)
		default:
			taken[file.Name] = at
		}
	}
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
	pinned := at.key("sha256").given()
	if pinned && !sha256Hex.MatchString(file.SHA256) {
		at.key("sha256").fail("must be 64 hexadecimal digits")
	}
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
	u := webURL(at, file.URI)
	if u == nil {
		return false
	}
	if file.Name == "" {
		file.Name = nameFromURL(file.URI)
	}
	c.checkTrust(at, u, pinned)
	return true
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

func (c checker) checkFileURIs(at place) {
	if at.given() && (c.at("steps").given() || c.at("stepsFrom").given()) {
		at.fail("goes with commandToExecute or script; a step lists its own files")
		return
	}
	for i, uri := range c.FileURIs {
		at := at.item(i)
		u := webURL(at, uri)
		if u == nil {
			continue
		}
		if !isFileName(nameFromURL(uri)) {
			at.fail("must end in a file name")
		}
		inAccount := strings.HasPrefix(strings.ToLower(u.Hostname()), c.StorageAccountName+".blob.")
		if c.StorageAccountKey != "" && accountName.MatchString(c.StorageAccountName) && !inAccount && !c.policy.IsStorageEndpoint(u) {
			at.fail("must be a blob in the account that storageAccountName names, since storageAccountKey is set")
		}
		if c.IsCustomScript() {
			c.checkTrust(at, u, false)
		}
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

func isFileName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= 255 && !strings.ContainsAny(name, "/\x00")
}
