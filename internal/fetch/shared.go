package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// ErrReplaced means that someone else wrote to a blob first.
var ErrReplaced = errors.New("the blob has changed")

// sharing is the access to a SharedBlob. Whoever reads one is about to write it.
var sharing = access{"use", "write", writing.role}

// SharedBlob is a small blob that many machines read and replace, each as its managed identity.
// Each call is one try, and follows no redirect. An error is a *retry.Obstacle if it may pass.
type SharedBlob struct {
	source *webSource // nil if the URL is not blob storage, and so must get no token
	name   string
}

// SharedBlob does no I/O. The identity and the endpoints may be those of earlier settings. Nil is the system-assigned identity.
func (f *Fetcher) SharedBlob(rawURL string, as *settings.Identity, storageEndpoints []string) *SharedBlob {
	shared := &SharedBlob{name: trust.Display(rawURL)}
	policy := trust.Policy{StorageEndpoints: storageEndpoints}
	if u, err := url.Parse(rawURL); err == nil && policy.IsBlob(u) {
		fetcher := &Fetcher{config: f.config, identity: f.config.Metadata.Identity(cmp.Or(as, &settings.Identity{}))}
		shared.source = &webSource{fetcher: fetcher, policy: policy, url: u, credential: managedIdentity, redirects: web.NoRedirects}
	}
	return shared
}

func (b *SharedBlob) String() string { return b.name }

// Read returns up to limit bytes. A blob that does not exist has no body and no ETag.
func (b *SharedBlob) Read(ctx context.Context, limit int64) (Glimpse, error) {
	if b.source == nil {
		return Glimpse{}, errNotStorage()
	}
	resp, err := b.source.getBlob(ctx, request{})
	if err != nil {
		return Glimpse{}, web.Unreachable(failure.DownloadFailed, "read it", err)
	}
	defer resp.Body.Close()
	var seen Glimpse
	seen.Date, _ = http.ParseTime(resp.Header.Get("Date"))
	code := resp.Header.Get(errorCodeHeader)
	if code == "BlobNotFound" {
		return seen, nil
	} else if resp.StatusCode != http.StatusOK {
		return Glimpse{}, b.explain(resp, code)
	}
	if seen.ETag = resp.Header.Get("ETag"); seen.ETag == "" {
		return Glimpse{}, failure.New(failure.DownloadFailed, "Check any proxy on the way.", "its answer has no ETag")
	}
	if seen.Body, err = io.ReadAll(io.LimitReader(resp.Body, limit)); err != nil {
		return Glimpse{}, web.Unreachable(failure.DownloadFailed, "read it", err)
	}
	return seen, nil
}

// Replace writes JSON if the blob still has this ETag or, given none, if it still does not exist.
func (b *SharedBlob) Replace(ctx context.Context, etag string, content []byte) error {
	if b.source == nil {
		return errNotStorage()
	}
	condition := http.Header{"If-Match": {etag}}
	if etag == "" {
		condition = http.Header{"If-None-Match": {"*"}}
	}
	client, err := b.source.blobClient(ctx, condition)
	if err == nil {
		_, err = client.Upload(ctx, streaming.NopCloser(bytes.NewReader(content)), &blockblob.UploadOptions{
			HTTPHeaders: &blob.HTTPHeaders{BlobContentType: new("application/json"), BlobCacheControl: new("no-store")},
		})
	}
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return b.explain(refusal.RawResponse, refusal.ErrorCode)
	} else if err != nil {
		return web.Unreachable(failure.UploadFailed, "write it", err)
	}
	return nil
}

func errNotStorage() error {
	return failure.New(failure.SettingsInvalid, "Correct the URL, or list its origin in storageEndpoints.", "it is not blob storage")
}

func (b *SharedBlob) explain(resp *http.Response, code string) error {
	status, answer := resp.StatusCode, web.StatusText(resp.StatusCode, code)
	answered := func(advice string) *failure.Error {
		return failure.New(failure.DownloadFailed, advice, "the server answered %s", answer)
	}
	switch {
	case code == "ConditionNotMet", code == "BlobAlreadyExists", code == "BlobNotFound":
		if resp.Request.Method == http.MethodPut {
			return ErrReplaced
		}
	case web.MayPass(status):
		return web.Busy(status, resp.Header, answered("Check the account's health and its rate limits."))
	case status == http.StatusNotFound:
		return answered("Create the container, or correct the URL.")
	case status == http.StatusUnauthorized, status == http.StatusForbidden, code == "InvalidAuthenticationInfo":
		return b.source.refused(sharing, resp, code, answer)
	case status == http.StatusProxyAuthRequired:
		return answered(web.ProxyAdvice)
	}
	return answered(cmp.Or(storageAdvice[code], "Check that the URL is that of a block blob which may be replaced, and has no lease."))
}
