package fetch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/web"
)

// The SDK asks for its newest service version, which a server that is behind refuses.
// Reading a blob needs nothing recent, and Azure Stack is years behind.
const (
	azureVersion    = "2021-12-02"
	endpointVersion = "2019-07-07"
)

const errorCodeHeader = "X-Ms-Error-Code"

// getBlob makes one request through the SDK and returns the answer, whatever its status.
func (w *webSource) getBlob(ctx context.Context, r request) (*http.Response, error) {
	client, err := w.blobClient(ctx, r.conditions())
	if err != nil {
		return nil, err
	}
	var resp *http.Response
	options := &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: r.offset, Count: r.length}}
	_, err = client.DownloadStream(policy.WithCaptureResponse(ctx, &resp), options)
	if resp == nil {
		return nil, err
	}
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		resp.Header.Set(errorCodeHeader, refusal.ErrorCode) // the SDK looks in the body too
	}
	return resp, nil
}

// blobClient can read a blob of any type. It adds the header to its requests.
func (w *webSource) blobClient(ctx context.Context, header http.Header) (*blockblob.Client, error) {
	header.Set("X-Ms-Version", azureVersion)
	if w.policy.IsStorageEndpoint(w.url) {
		header.Set("X-Ms-Version", endpointVersion)
	}
	if w.credential == managedIdentity {
		// The SDK's own token policy would let the server's challenge choose the audience.
		token, err := w.fetcher.identity.Token(ctx, identity.StorageAudience)
		if err != nil {
			return nil, err
		}
		header.Set("Authorization", "Bearer "+token)
	}
	options := &blockblob.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport:       w.client(),
		Retry:           policy.RetryOptions{MaxRetries: -1},
		Telemetry:       policy.TelemetryOptions{ApplicationID: web.UserAgent},
		PerCallPolicies: []policy.Policy{addedHeader(header)},
	}}
	u := *w.url
	u.RawQuery = strings.ReplaceAll(u.RawQuery, ";", "%3B") // or the SDK drops that parameter
	if w.credential != accountKey {
		return blockblob.NewClientWithNoCredential(u.String(), options)
	}
	s := w.fetcher.config.Settings
	key, err := blob.NewSharedKeyCredential(s.StorageAccountName, s.StorageAccountKey)
	if err != nil {
		return nil, failure.New(failure.SettingsInvalid, "Copy the key from the storage account again.", "storageAccountKey is not base64")
	}
	return blockblob.NewClientWithSharedKeyCredential(u.String(), key, options)
}

// addedHeader is an SDK policy that runs before a request is signed.
type addedHeader http.Header

func (h addedHeader) Do(req *policy.Request) (*http.Response, error) {
	delete(req.Raw().Header, "x-ms-version") // the SDK sets it in lower case
	maps.Copy(req.Raw().Header, h)
	return req.Next()
}

const putTimeout = 5 * time.Minute

// PutText streams text into a blob, in one try, with the credential that a file there would be read with.
// No redirect is followed. The error is a *retry.Obstacle, or else final.
func (f *Fetcher) PutText(ctx context.Context, u *url.URL, text io.ReadSeeker) error {
	_, err := f.putBlob(ctx, u, text, "text/plain; charset=utf-8", http.Header{})
	return err
}

// PutJSON is PutText for a blob with metadata. It fails with ErrReplaced if the blob has been written after unchangedSince.
// Answered is the storage service's time, or zero if that has not answered.
func (f *Fetcher) PutJSON(ctx context.Context, u *url.URL, content []byte, metadata map[string]string, unchangedSince time.Time) (answered time.Time, err error) {
	header := http.Header{"If-Unmodified-Since": {unchangedSince.UTC().Format(http.TimeFormat)}}
	for key, value := range metadata {
		header["x-ms-meta-"+key] = []string{value} // Azure keeps the key's case
	}
	answer, err := f.putBlob(ctx, u, bytes.NewReader(content), "application/json", header)
	answered, _ = http.ParseTime(answer.Get("Date"))
	if written, _ := http.ParseTime(answer.Get("Last-Modified")); written.After(answered) {
		answered = written
	}
	return answered, err
}

// putBlob returns the answer's header even with an error, if there is one.
func (f *Fetcher) putBlob(ctx context.Context, u *url.URL, content io.ReadSeeker, contentType string, header http.Header) (http.Header, error) {
	w := f.newWebSource(u, web.NoRedirects)
	ctx, cancel := context.WithTimeout(ctx, putTimeout)
	defer cancel()
	var resp *http.Response
	client, err := w.blobClient(ctx, header)
	if err == nil {
		options := &blockblob.UploadOptions{HTTPHeaders: &blob.HTTPHeaders{BlobContentType: &contentType}}
		_, err = client.Upload(policy.WithCaptureResponse(ctx, &resp), streaming.NopCloser(content), options)
	}
	refusal, isRefused := errors.AsType[*azcore.ResponseError](err)
	switch {
	case isRefused && refusal.ErrorCode == "ConditionNotMet":
		return refusal.RawResponse.Header, ErrReplaced
	case isRefused:
		return refusal.RawResponse.Header, w.explainPut(refusal.RawResponse, refusal.ErrorCode)
	case err != nil:
		return nil, web.Unreachable(failure.UploadFailed, "write "+w.display(), err)
	}
	return resp.Header, nil
}
