package settings

import (
	"net/url"
	"strings"

	"github.com/afterboot/afterboot/internal/fetch/trust"
)

// webURL returns an http or https URL, or reports that raw is not one and returns nil.
func webURL(at place, raw string) *url.URL {
	if hasMisjoinedSAS(raw) {
		at.failIfNew(misjoinedSAS)
	}
	u, err := url.Parse(raw)
	if err != nil || !trust.IsWeb(u) {
		at.fail("must be an http:// or https:// URL")
		return nil
	}
	return u
}

const misjoinedSAS = "has a SAS without its ?; put one ?, not & or %%3F, between the path and the SAS"

// sasFields matches a signature that follows another field of a SAS, or comes before one. It may be escaped.
var sasFields = newPattern(`(?i)(&|&amp;|%26|%3F|#)sig(=|%3D)|sig(=|%3D).*(&|&amp;|%26)s[vepr](=|%3D)`)

// hasMisjoinedSAS reports whether a SAS stands before the query, where it would pass for a file's name.
func hasMisjoinedSAS(raw string) bool {
	beforeQuery, _, _ := strings.Cut(raw, "?")
	return strings.Contains(strings.ToLower(beforeQuery), "sig") && sasFields.MatchString(beforeQuery)
}
