// Package trust decides which URLs and images may be fetched, and which hosts may be sent a token.
// It does no I/O, so settings can be judged offline by the rules that downloads obey.
package trust

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lazy"
)

// Policy is the part of the settings that bears on trust.
type Policy struct {
	// Sources are URL prefixes. If there are any, nothing outside them is fetched.
	Sources []string
	// StorageEndpoints are origins that count as blob storage, besides Azure's own.
	StorageEndpoints []string
	// Registries are the hosts that the settings have a login for.
	Registries []string
	// Account, if set, is the storage account whose key stands in for a managed identity.
	Account string
	// CustomScript allows what Custom Script allows: any URL.
	CustomScript bool
}

// azureClouds matches the end of an account's host in the public, US government or Chinese cloud,
// or in one of Azure's DNS zones.
const azureClouds = `(core\.windows\.net|core\.usgovcloudapi\.net|core\.chinacloudapi\.cn|storage\.azure\.net)`

var azureBlobs = lazy.Compile(`^https://([a-z0-9-]+\.)+blob\.` + azureClouds + `:443$`)

// IsBlob reports whether u is blob storage over HTTPS, and so may be sent a storage token.
func (p Policy) IsBlob(u *url.URL) bool {
	return azureBlobs.MatchString(Origin(u)) || p.IsStorageEndpoint(u)
}

// IsStorageEndpoint reports whether u is at one of the policy's storage endpoints, over HTTPS.
func (p Policy) IsStorageEndpoint(u *url.URL) bool {
	return u.Scheme == "https" && anyURL(p.StorageEndpoints, func(endpoint *url.URL) bool {
		return Origin(endpoint) == Origin(u)
	})
}

// InAccount reports whether u is a blob of the policy's account.
func (p Policy) InAccount(u *url.URL) bool {
	if p.Account == "" || !p.IsBlob(u) {
		return false
	}
	label, _, _ := strings.Cut(u.Hostname(), ".")
	inPath := p.IsStorageEndpoint(u) && strings.HasPrefix(u.Path, "/"+p.Account+"/") // as emulators have it
	return strings.EqualFold(label, p.Account) || inPath
}

// Check returns a failure unless u may be fetched. A file is pinned if its hash is known.
func (p Policy) Check(u *url.URL, pinned bool) error {
	switch {
	case !IsWeb(u):
		return refuse("Use an https:// URL.", "%s is not an http or https URL", u)
	case len(p.Sources) > 0 && !p.lists(u):
		advice := strings.TrimSpace("Add its location to trustedSources, or move the file. " + ServiceAdvice(u))
		return refuse(advice, "%s is not under trustedSources", u)
	case len(p.Sources) > 0, p.CustomScript, pinned:
		return nil
	case p.IsBlob(u) && p.Account != "" && !p.InAccount(u) && !HasSAS(u):
		// It could only be read anonymously, and anyone can publish a public blob.
		return refuse("Add a SAS to the URL, pin the file with sha256, or list it in trustedSources.",
			"%s is not in the storage account that storageAccountKey opens", u)
	case p.IsBlob(u):
		return nil
	}
	return refuse(cmp.Or(ServiceAdvice(u), "Give the file a sha256, or add its location to trustedSources."),
		"%s is not blob storage over HTTPS, under trustedSources or pinned by sha256", u)
}

// CheckRedirect returns a failure unless a redirect may be followed. Being blob storage is not
// enough here: anyone can own an account, and the settings did not name this one.
func (p Policy) CheckRedirect(to *url.URL, pinned bool) error {
	switch {
	case !IsWeb(to):
		return refuse("Use the file's final URL.", "the server redirects to %s, which is not an http or https URL", to)
	case len(p.Sources) > 0 && !p.lists(to):
		return refuse("Add that location to trustedSources, or use a URL that does not redirect.",
			"the server redirects to %s, which is not under trustedSources", to)
	case len(p.Sources) > 0, p.CustomScript, pinned:
		return nil
	}
	return refuse("Give the file a sha256, or add both locations to trustedSources.",
		"the server redirects to %s, and the file is not pinned by sha256", to)
}

func (p Policy) lists(u *url.URL) bool {
	return anyURL(p.Sources, func(source *url.URL) bool { return isUnder(u, source) })
}

// anyURL reports whether one of the URLs matches. One that is malformed matches nothing.
func anyURL(rawURLs []string, matches func(*url.URL) bool) bool {
	return slices.ContainsFunc(rawURLs, func(raw string) bool {
		u, err := url.Parse(raw)
		return err == nil && IsWeb(u) && matches(u)
	})
}

func refuse(advice, format string, u *url.URL) error {
	return failure.New(failure.UntrustedSource, advice, format, Display(u.String()))
}
