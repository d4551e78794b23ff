package fetch

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
)

const (
	firewallAdvice        = "Let the VM's network through the storage account's firewall, or use a private endpoint."
	serverAdvice          = "Check the server's health and its rate limits."
	archivedAdvice        = "The blob is in the archive tier: move it to the hot or cool tier, which can take 15 hours, or upload it again."
	accountKeyVaultAdvice = "Give the storage account back its access to the key in Key Vault that encrypts it."
)

// storageAdvice is for the error codes whose cause lies in the account or the blob, whoever asks.
var storageAdvice = map[string]string{
	"BlobArchived":                        archivedAdvice,
	"BlobBeingRehydrated":                 archivedAdvice,
	"BlobUsesCustomerSpecifiedEncryption": "Upload the blob again without a customer-provided key.",
	"AccountIsDisabled":                   "Enable the storage account or its subscription again.",
	"AccountRequiresHttps":                "Use an https:// URL.",
	"KeyBasedAuthenticationNotPermitted":  "The account allows no key, nor a SAS that was made with one: use a managed identity or a user delegation SAS.",
	"AuthorizationSourceIPMismatch":       "Make a SAS that allows the VM's address, or any address.",
	"KeyVaultEncryptionKeyNotFound":       accountKeyVaultAdvice,
	"KeyVaultAccessTokenCannotBeAcquired": accountKeyVaultAdvice,
}

// explain turns an answer that holds no file into an obstacle or a final failure.
func (w *webSource) explain(resp *http.Response) error {
	status, code := resp.StatusCode, resp.Header.Get(errorCodeHeader)
	answer := web.StatusText(status, code)
	switch {
	case web.MayPass(status):
		return web.Busy(status, resp.Header, failure.New(failure.DownloadFailed, serverAdvice,
			"cannot download %s: the server answered %s", w.display(), answer))
	case status == http.StatusNotFound, status == http.StatusGone:
		advice := "Check the URL, whose path is case-sensitive, and that the file was uploaded."
		if need := w.missingCredential(); need != "" {
			advice += " A private blob looks the same until you " + need + "."
		}
		return failure.New(failure.FileNotFound, cmp.Or(w.serviceAdvice(), advice), "%s was not found (%s)", w.display(), answer)
	case status == http.StatusUnauthorized, status == http.StatusForbidden, code == "PublicAccessNotPermitted", code == "InvalidAuthenticationInfo":
		if resp.Request.Response != nil { // the credential stayed behind, so it is not to blame
			return failure.New(failure.AccessDenied, "Use the URL that holds the file itself: credentials do not follow a redirect.",
				"%s redirects to a URL that refused the request (%s)", w.display(), answer)
		}
		return w.refused(reading, resp, code, answer)
	case status == http.StatusProxyAuthRequired:
		return failure.New(failure.DownloadFailed, web.ProxyAdvice, "cannot download %s: the proxy answered %s", w.display(), answer)
	}
	advice := cmp.Or(storageAdvice[code], w.serviceAdvice(), "Check that the URL gives the file itself to a plain GET.")
	if status == http.StatusNonAuthoritativeInfo { // with which Azure DevOps serves its sign-in page
		advice = signInAdvice
	}
	return failure.New(failure.DownloadFailed, advice, "cannot download %s: the server answered %s", w.display(), answer)
}

// access is something to do with a blob, and what a SAS or an identity needs for it.
type access struct{ verb, permission, role string }

var (
	reading = access{"download", "read", "Storage Blob Data Reader"}
	writing = access{"write", "write", "Storage Blob Data Contributor"}
)

func (w *webSource) refused(wanted access, resp *http.Response, code, answer string) error {
	status, validity := resp.StatusCode, sasValidity(w.url, web.ServerTime(resp.Header))
	var who, advice string
	switch w.credential {
	case anonymous:
		who, advice = "a request without credentials", "Make the file readable, or use a URL that carries its own signature."
		if need := w.missingCredential(); need != "" {
			advice = "To read a private blob, " + need + "."
		}
		advice = cmp.Or(w.serviceAdvice(), advice)
	case sas:
		who, advice = "the SAS"+validity, "Make a new SAS with "+wanted.permission+" permission, or remove it and use a managed identity."
	case accountKey:
		who, advice = "the account key", "Check that storageAccountKey is current and that the account allows shared key access."
	case managedIdentity:
		who, advice = w.fetcher.identity.String(), "Give it the "+wanted.role+" role on the container or the account. A new role can take 30 minutes to apply."
		if status != http.StatusForbidden {
			advice = "Check that the storage account is in the same tenant as the identity."
		}
	}
	if code == "AuthorizationFailure" && (w.credential != sas || validity == "") {
		advice = firewallAdvice
	}
	advice = cmp.Or(storageAdvice[code], advice)
	refusal := failure.New(failure.AccessDenied, advice, "cannot %s %s: %s was refused (%s)", wanted.verb, w.display(), who, answer)
	if w.credential == managedIdentity && status == http.StatusForbidden {
		return &retry.Obstacle{Failure: refusal}
	}
	return refusal
}

// serviceAdvice is for a part of a storage account that got no credential because it is not the blob service.
func (w *webSource) serviceAdvice() string {
	if w.credential != anonymous {
		return ""
	}
	return trust.ServiceAdvice(w.url)
}

// missingCredential says what it would take for a blob to be asked for with a credential, if it was not.
func (w *webSource) missingCredential() string {
	switch {
	case w.credential != anonymous:
		return ""
	case w.policy.IsBlob(w.url):
		return "add a SAS to the URL, or set managedIdentity or the account's key"
	case strings.Contains(w.url.Hostname(), ".blob."): // Azure Stack, or plain HTTP
		return "use HTTPS and, outside Azure's own clouds, list the origin in storageEndpoints"
	}
	return ""
}

// sasValidity returns a clause for a SAS that is not valid now, and otherwise nothing.
func sasValidity(u *url.URL, now time.Time) string {
	query := u.Query()
	for _, key := range []string{"se", "ske"} { // a user delegation key has an end of its own
		if end, ok := sasTime(query.Get(key)); ok && end.Before(now) {
			return ", which expired on " + end.Format(sasTimeLayout) + ","
		}
	}
	if start, ok := sasTime(query.Get("st")); ok && start.After(now) {
		return ", which is not valid before " + start.Format(sasTimeLayout) + ","
	}
	return ""
}

const sasTimeLayout = "2006-01-02 at 15:04 UTC"

func sasTime(value string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, value); err == nil {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}

func (w *webSource) explainPut(resp *http.Response, code string) error {
	status, answer := resp.StatusCode, web.StatusText(resp.StatusCode, code)
	answered := func(advice string) *failure.Error {
		return failure.New(failure.UploadFailed, advice, "cannot write %s: the server answered %s", w.display(), answer)
	}
	switch {
	case web.MayPass(status):
		return web.Busy(status, resp.Header, answered("Check the account's health and its rate limits."))
	case status == http.StatusNotFound:
		return answered("Create the container, or correct outputUri.")
	case status == http.StatusUnauthorized, status == http.StatusForbidden, code == "InvalidAuthenticationInfo":
		return w.refused(writing, resp, code, answer)
	}
	return answered(cmp.Or(storageAdvice[code], "Check that outputUri is a container that takes block blobs, and lets them be replaced."))
}
