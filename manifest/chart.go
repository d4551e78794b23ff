package manifest

import (
	"fmt"
	"io/fs"
	"regexp"
)

var (
	chartVersions = regexp.MustCompile(`(?m)^version: .*\nappVersion: .*$`)
	semanticForm  = regexp.MustCompile(`^\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?$`)
	notSemantic   = regexp.MustCompile(`[^0-9A-Za-z]+`)
)

// Chart returns the Helm chart as `helm package` would, but with the same bytes each time. Charts is the folder that has it.
func (e Extension) Chart(charts fs.FS) ([]byte, error) {
	files := map[string][]byte{}
	err := fs.WalkDir(charts, "afterboot", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = fs.ReadFile(charts, path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	const metadata = "afterboot/Chart.yaml"
	files[metadata] = chartVersions.ReplaceAllLiteral(files[metadata], fmt.Appendf(nil, "version: %s\nappVersion: %q", e.chartVersion(), e.Version))
	archive, err := tarOf(files, 0o644)
	if err != nil {
		return nil, err
	}
	return gzipped(archive)
}

// chartVersion is a semantic version, since Helm takes no other.
func (e Extension) chartVersion() string {
	if semanticForm.MatchString(e.Version) {
		return e.Version
	}
	return "0.0.0+" + notSemantic.ReplaceAllString(e.Version, "-")
}
