package fetch

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings"
)

// headSize is how much of a file's start tells whether it is a web page.
const headSize = 512

const signInAdvice = "Use a URL that gives the file itself, with no sign-in or other page before it."

// IsWebPage reports whether content starts as HTML does.
func IsWebPage(content []byte) bool {
	content = bytes.TrimPrefix(content, []byte("\uFEFF"))
	return strings.HasPrefix(http.DetectContentType(content), "text/html")
}

// isStrayPage reports whether a file that starts with head is a web page, though its name does not say so.
func isStrayPage(file settings.File, head []byte) bool {
	pageExtensions := []string{".html", ".htm", ".xhtml", ".shtml"}
	saysSo := bytes.Contains(bytes.ToLower(head), []byte("html")) // XML and templates may start with a comment or a tag too
	return IsWebPage(head) && saysSo && !slices.Contains(pageExtensions, strings.ToLower(path.Ext(file.Name)))
}

// WebPageHint returns advice about the first of these cached files that is a web page in place of a file, or "".
// It is for a step that has failed: a page can be what was meant.
func (f *Fetcher) WebPageHint(files []settings.File, digests []string) string {
	for i, file := range files {
		if isStrayPage(file, f.cache.head(digests[i])) {
			return "The download " + file.Name + " is a web page. " + webPageAdvice(file)
		}
	}
	return ""
}

// webPageFailure is for a page in place of content that cannot be one.
func webPageFailure(code failure.Code, file settings.File, wanted string) error {
	return failure.New(code, webPageAdvice(file), "%s is a web page, not %s", trust.Display(file.URI), wanted)
}

func webPageAdvice(file settings.File) string {
	u, err := url.Parse(file.URI)
	if err == nil && strings.Contains(u.Path, "/blob/") {
		return "GitHub and GitLab show a page about the file at /blob/: write /raw/ in its place."
	}
	return signInAdvice
}

// head returns the start of cached content, or nothing if that cannot be read.
func (c *cache) head(digest string) []byte {
	file, err := c.open(digest)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, headSize))
	return head
}
