package settings

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings/internal/document"
)

// Sections is the two halves of the settings, as JSON or YAML. Either may be empty.
type Sections struct {
	Public, Protected []byte
	// OS is the system that they are checked for, whatever system does the checking.
	OS OS
}

// ReadFiles reads each section from a file. A section whose path is "" is empty. Each {file: PATH} and each
// include is read too, relative to the file that names it, and put in its place. The result needs no file again, and has no x- keys.
func ReadFiles(public, protected string) (Sections, error) {
	return ReadFilesFor("", public, protected)
}

// ReadFilesFor is [ReadFiles] for settings that are meant for a given system.
func ReadFilesFor(target OS, public, protected string) (Sections, error) {
	publicText, publicErr := ReadSection(public)
	protectedText, protectedErr := ReadSection(protected)
	if err := cmp.Or(publicErr, protectedErr); err != nil {
		return Sections{}, unreadable(err)
	}
	return Sections{Public: publicText, Protected: protectedText, OS: target}.withLocalFiles(filepath.Dir(public), filepath.Dir(protected))
}

// ReadPiped is [ReadFiles] for a protected section that has come on standard input. Its local files are found beside
// the public file. It must not be empty, since that is what a pipe gives when the command before it has failed.
func ReadPiped(public string, protected []byte) (Sections, error) {
	return ReadPipedFor("", public, protected)
}

// ReadPipedFor is [ReadPiped] for settings that are meant for a given system.
func ReadPipedFor(target OS, public string, protected []byte) (Sections, error) {
	publicText, err := ReadSection(public)
	if err != nil {
		return Sections{}, unreadable(err)
	}
	if canonical, err := (Sections{Protected: protected}).JSON(); err == nil && len(canonical.Protected) == 0 {
		return Sections{}, failure.New(failure.SettingsUnreadable, "Check the command that was to print them. If there are none, send {}.",
			"standard input has no protected settings")
	}
	return Sections{Public: publicText, Protected: protected, OS: target}.withLocalFiles(filepath.Dir(public), filepath.Dir(public))
}

func unreadable(err error) error {
	return failure.New(failure.SettingsUnreadable, "Check the file's path and permissions.", "cannot read the settings: %v", err)
}

// withLocalFiles puts in the files that each section names, from that section's folder.
func (s Sections) withLocalFiles(publicDir, protectedDir string) (Sections, error) {
	var problems Problems
	public := localFiles{section: newSection(publicSection, &problems)}
	protected := localFiles{section: newSection(protectedSection, &problems)}
	sections := Sections{Public: public.assemble(s.Public, publicDir), Protected: protected.assemble(s.Protected, protectedDir), OS: s.OS}
	switch {
	case len(problems) == 0:
		return sections, nil
	case public.lacksStep, protected.lacksStep, sections.IsList(): // most rules would mislead
		return Sections{}, problems
	}
	_, err := Parse(sections)
	return Sections{}, problems.withError(err)
}

// ReadSection reads one section as it is written. If path is "", the section is empty.
func ReadSection(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	return readPast(path, document.MaxSize)
}

// ReadSectionFrom is [ReadSection] for a stream. It stops as soon as that is known to be too large.
func ReadSectionFrom(r io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(r, document.MaxSize+1))
}

// readPast reads a file to at most one byte past a limit, which is enough to refuse it as too large.
func readPast(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}

// JSON returns each section as JSON with sorted keys and without space, comments or x- keys, so that the
// same settings give the same bytes. An empty section stays empty. The error is [Problems].
func (s Sections) JSON() (Sections, error) {
	var problems Problems
	canonical := func(name string, data []byte) []byte {
		reader := newReader()
		node, err := reader.Read(data)
		if err != nil {
			problems = append(problems, Problem{Section: name, Message: err.Error()})
		}
		if node.Kind == document.Null {
			return nil
		}
		return withoutAsides(node).JSON()
	}
	s = Sections{Public: canonical(publicSection, s.Public), Protected: canonical(protectedSection, s.Protected), OS: s.OS}
	if len(problems) > 0 {
		return Sections{}, problems
	}
	return s, nil
}

// Deadline returns the public section's deadline if it can be read, and the default otherwise.
// It bounds the wait for a key, before the settings as a whole can be parsed.
func (s Sections) Deadline() time.Duration {
	var public Settings
	newSection(publicSection, new(Problems)).decode(s.Public, &public)
	if public.Deadline <= 0 {
		return DefaultDeadline
	}
	return time.Duration(public.Deadline)
}

// Kubernetes returns the public section's kubernetes key if that is valid, whatever is wrong with the rest. Otherwise it returns nil.
func (s Sections) Kubernetes() *Kubernetes {
	public := Settings{os: s.OS}
	var problems Problems
	at := newSection(publicSection, &problems).decode(s.Public, &public)
	checker{Settings: &public, public: at, secretsUnknown: true}.checkKubernetes()
	isAboutKey := func(p Problem) bool { return p.Path == "kubernetes" || strings.HasPrefix(p.Path, "kubernetes.") }
	if slices.ContainsFunc(problems, isAboutKey) {
		return nil
	}
	return public.Kubernetes
}
