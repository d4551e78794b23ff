package trust

import (
	"net/url"

	"github.com/afterboot/afterboot/internal/lazy"
)

// otherServices matches an account's Data Lake and file share hosts, which are easily taken for its blob host.
var otherServices = lazy.Compile(`\.(dfs|file)\.` + azureClouds + `$`)

// ServiceAdvice says what to do if u names a part of a storage account that is not its blob service. Otherwise it is empty.
func ServiceAdvice(u *url.URL) string {
	match := otherServices().FindStringSubmatch(LowerASCII(u.Hostname()))
	switch {
	case match == nil:
		return ""
	case match[1] == "dfs":
		return "Write .blob. in place of .dfs. in the URL: Data Lake files are blobs, and only the blob host is sent a credential."
	}
	return "A file share is not blob storage: move the file to a blob container, or give it a SAS and a sha256."
}
