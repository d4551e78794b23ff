package settings

import (
	"strings"

	"github.com/afterboot/afterboot/internal/trust"
)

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
