package settings

import (
	"net/url"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings/internal/document"
)

// webURL returns an http or https URL, or reports that raw is not one and returns nil.
func webURL(at place, raw string) *url.URL {
	if hasMisjoinedSAS(raw) {
		at.failIfNew(misjoinedSAS)
	}
	u, err := url.Parse(raw)
	if err != nil || !trust.IsWeb(u) {
		at.failForm(raw, "must be an http:// or https:// URL%s", document.HintFor(raw, urlSlips))
		return nil
	}
	if unseen := unseenIn(raw); unseen != "" {
		at.failIfNew("%s", unseen)
	}
	return u
}

// failNoBlob reports a URL that must be blob storage. It may name another service of the right account.
func (p place) failNoBlob(u *url.URL, message string) {
	problem := p.problem("%s", message)
	if strings.Contains(strings.ToLower(u.Hostname()), ".dfs.") {
		problem.Advice = trust.ServiceAdvice(u)
	}
	p.report(problem)
}

// urlSlips are what keeps text from being a URL. Their hints quote nothing, since it may be protected.
var urlSlips = []document.Slip{
	document.NewSlip(`^["'“‘<]`, "remove the quotes or brackets around it"),
	document.NewSlip(`^(?i)(wasbs?|abfss?)://`, "write it as https://ACCOUNT.blob.core.windows.net/CONTAINER/PATH"),
	document.NewSlip(`^\[|^[^?#]*(\$[({]|\{\{)|^\$`, "it has an expression or a variable that was not filled in"),
	document.NewSlip(`^[^?#]*\\`, "it has a backslash; use forward slashes"),
	document.NewSlip(`^[^?]*%(.?$|[^0-9A-Fa-f]|.[^0-9A-Fa-f])`, "it has a % that starts no escape; write it as %25"),
	document.NewSlip(`^(?i)https?://[^/?#]* `, "it has a space before its path"),
	document.NewSlip(`^(?i)https?://[^/?#@]*:[^@]*[/?#^|<>"][^@]*@`, "a symbol in its password must be escaped, such as # as %23"),
}

const misjoinedSAS = "has a SAS without its ?; put one ?, not & or %%3F, between the path and the SAS"

// sasFields matches a signature that follows another field of a SAS, or comes before one. It may be escaped.
var sasFields = lazy.Compile(`(?i)(&|&amp;|%26|%3F|#)sig(=|%3D)|sig(=|%3D).*(&|&amp;|%26)s[vepr](=|%3D)`)

// hasMisjoinedSAS reports whether a SAS stands before the query, where it would pass for a file's name.
func hasMisjoinedSAS(raw string) bool {
	beforeQuery, _, _ := strings.Cut(raw, "?")
	return strings.Contains(strings.ToLower(beforeQuery), "sig") && sasFields.MatchString(beforeQuery)
}

// checkOutput insists on a place that can be written to with a credential that is at hand.
func (c checker) checkOutput() {
	if c.OutputURI == "" || c.trustUnknown {
		return
	}
	at := c.at("outputUri")
	switch u := webURL(at, c.OutputURI); {
	case u == nil:
	case hasMisjoinedSAS(c.OutputURI) && strings.ContainsAny(u.Path, "?&"):
		at.fail(misjoinedSAS)
	case !c.policy.IsBlob(u):
		at.failNoBlob(u, "must be blob storage over HTTPS: in one of Azure's clouds, or at an origin in storageEndpoints")
	case strings.Trim(u.Path, "/") == "" || u.User != nil || trust.Climbs(u) || strings.ContainsAny(u.Path, "?&"):
		at.fail("must be a container, with or without a prefix and a SAS, such as https://acct.blob.core.windows.net/logs/pool1")
	case !trust.HasSAS(u) && !c.policy.InAccount(u) && c.ManagedIdentity == nil:
		at.fail("needs a credential: a SAS, managedIdentity, or the key of its own account")
	}
}
