package trust

import (
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
)

// IsWeb reports whether u is an http or https URL with a host.
func IsWeb(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

// HasSAS reports whether u carries a shared access signature.
func HasSAS(u *url.URL) bool {
	for key, values := range u.Query() {
		if strings.EqualFold(key, "sig") && values[0] != "" {
			return true
		}
	}
	return false
}

// strayQuery matches a signature that became part of the path because its "?" was lost or escaped.
var strayQuery = lazy.Compile(`(?i)(%3f|&).*sig(=|%3d).*$`)

// Display returns a URL without the parts that can hold a secret: user info, query and fragment.
func Display(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil || u.Host == "" {
		return "(a malformed URL)" // there is no telling which part is which
	}
	bare := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	return strayQuery().ReplaceAllString(bare.String(), "")
}

// Origin returns scheme://host:port, in a form that can be compared.
func Origin(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	return u.Scheme + "://" + net.JoinHostPort(lowerASCII(u.Hostname()), port)
}

// lowerASCII folds only ASCII: other letters that fold to the same can name a different host.
func lowerASCII(host string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, host)
}

// isUnder reports whether u is source or lies below it.
func isUnder(u, source *url.URL) bool {
	have, want := segments(u), segments(source)
	return Origin(u) == Origin(source) &&
		len(have) >= len(want) && slices.Equal(have[:len(want)], want) &&
		!Climbs(u)
}

// segments splits a path before decoding it, since servers disagree on whether %2F is a slash.
func segments(u *url.URL) []string {
	parts := strings.Split(strings.TrimSuffix(u.EscapedPath(), "/"), "/")
	for i, part := range parts {
		parts[i], _ = url.PathUnescape(part) // EscapedPath is always well formed
	}
	return parts
}

var (
	// parent matches ".." as a segment, also with the endings that some servers ignore.
	parent = lazy.Compile(`[/\\]\.\.[.\s]*([/\\;?#\x00]|$)`)
	// escapedAgain undoes a further round of escaping, as a proxy before the server might.
	escapedAgain = strings.NewReplacer("%2e", ".", "%2f", "/", "%5c", `\`, "%3b", ";", "%25", "%")
)

// Climbs reports whether some server might read a segment of u's path as "..".
func Climbs(u *url.URL) bool {
	path := strings.ToLower(u.Path)
	for range 3 {
		path = escapedAgain.Replace(path)
	}
	return parent.MatchString(path)
}

// otherServices matches an account's Data Lake and file share hosts, which are easily taken for its blob host.
var otherServices = lazy.Compile(`\.(dfs|file)\.` + azureClouds + `$`)

// ServiceAdvice says what to do if u names a part of a storage account that is not its blob service. Otherwise it is empty.
func ServiceAdvice(u *url.URL) string {
	match := otherServices().FindStringSubmatch(lowerASCII(u.Hostname()))
	switch {
	case match == nil:
		return ""
	case match[1] == "dfs":
		return "Write .blob. in place of .dfs. in the URL: Data Lake files are blobs, and only the blob host is sent a credential."
	}
	return "A file share is not blob storage: move the file to a blob container, or give it a SAS and a sha256."
}
