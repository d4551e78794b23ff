package settings

import (
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
)

// CustomScriptName names the step of Custom Script settings.
const CustomScriptName = "customScript"

// maxCommandLine is the most characters that cmd takes.
const maxCommandLine = 8191

// IsCustomScript reports whether these are Custom Script's settings rather than steps.
func (s *Settings) IsCustomScript() bool { return s.CommandToExecute != "" || len(s.Script) > 0 }

// IsLinuxCustomScript is [Settings.IsCustomScript] for the ways that only its Linux version has.
func (s *Settings) IsLinuxCustomScript() bool { return s.IsCustomScript() && s.OS() == Linux }

// CustomScriptStep returns the one step that Custom Script settings stand for.
func (s *Settings) CustomScriptStep() Step {
	return Step{
		Name:        CustomScriptName,
		Run:         s.CommandToExecute + string(s.Script), // exactly one is set
		Files:       s.CustomScriptFiles(),
		When:        EveryUpdate,
		Reboot:      RebootNever,
		OnInterrupt: InterruptFail,
	}
}

// CustomScriptFiles returns fileUris with their names. Of two with one name, the later wins.
func (s *Settings) CustomScriptFiles() []File {
	var files []File
	taken := map[string]bool{}
	for _, uri := range slices.Backward(s.FileURIs) {
		if name := s.customScriptName(uri); !taken[s.OS().Fold(name)] {
			files, taken[s.OS().Fold(name)] = append(files, File{URI: uri, Name: name}), true
		}
	}
	slices.Reverse(files)
	return files
}

// customScriptName returns where one of fileUris goes in the working directory.
// On Windows a blob keeps its whole name, which is the path after its container.
func (s *Settings) customScriptName(uri string) string {
	u, err := url.Parse(uri)
	if err != nil || s.OS() != Windows {
		return nameFromURL(uri)
	}
	isBlob := strings.Contains(strings.ToLower(u.Hostname()), ".blob.") || s.Trust().IsStorageEndpoint(u)
	parts := strings.FieldsFunc(Windows.slashed(u.Path), func(r rune) bool { return r == '/' })
	if !isBlob || len(parts) < 2 || strings.HasSuffix(u.Path, "/") {
		return nameFromURL(uri)
	}
	return strings.Join(parts[1:], "/")
}

// checkCommand refuses what Custom Script for Windows does not have.
func (c checker) checkCommand() {
	if c.OS() != Windows {
		return
	}
	if len(c.Script) > 0 {
		c.at("script").fail("is only in Custom Script for Linux; on Windows use commandToExecute, or steps")
	}
	if len(utf16.Encode([]rune(c.CommandToExecute))) > maxCommandLine {
		c.at("commandToExecute").fail("is longer than the 8,191 characters that cmd takes; download a script with fileUris, or use steps")
	}
}

func (c checker) checkFileURIs(at place) {
	if at.given() && (c.at("steps").given() || c.at("stepsFrom").given()) {
		at.fail("goes with commandToExecute or script; a step lists its own files")
		return
	}
	taken := newClaims(c.OS())
	for i, uri := range c.FileURIs {
		at := at.item(i)
		u := webURL(at, uri)
		if u == nil {
			continue
		}
		c.checkCustomScriptName(at, uri, taken)
		inAccount := strings.HasPrefix(strings.ToLower(u.Hostname()), c.StorageAccountName+".blob.")
		if c.StorageAccountKey != "" && accountName.MatchString(c.StorageAccountName) && !inAccount && !c.policy.IsStorageEndpoint(u) {
			at.failNoBlob(u, "must be a blob in the account that storageAccountName names, since storageAccountKey is set")
		}
		if c.IsCustomScript() {
			c.checkTrust(at, u, false)
		}
	}
}

func (c checker) checkCustomScriptName(at place, uri string, taken claims) {
	switch name := c.customScriptName(uri); {
	case !isFileName(nameFromURL(uri)):
		at.fail("must end in a file name")
	case !isFilePath(name):
		at.fail(`must have no "." or ".." in its path, at most %d folders and at most 255 bytes in each part`, maxFolders)
	case c.OS().pathFault(name) != "":
		at.fail("%s", c.OS().pathFault(name))
	case taken.has(name): // the later one wins
	default:
		if collision := taken.add(at, name); collision != "" {
			at.fail("%s", collision)
		}
	}
}
