package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/web"
)

const putTimeout = 5 * time.Minute

// PutText streams text into a blob, in one try, with the credential that a file there would be read with.
// No redirect is followed. The error is a *retry.Obstacle, or else final.
func (f *Fetcher) PutText(ctx context.Context, u *url.URL, text io.ReadSeeker) error {
	w := f.newWebSource(u, f.credentialFor(u), web.NoRedirects)
	ctx, cancel := context.WithTimeout(ctx, putTimeout)
	defer cancel()
	client, err := w.blobClient(ctx)
	if err == nil {
		_, err = client.Upload(ctx, streaming.NopCloser(text), &blockblob.UploadOptions{
			HTTPHeaders: &blob.HTTPHeaders{BlobContentType: new("text/plain; charset=utf-8")},
		})
	}
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return w.explainPut(refusal.RawResponse, refusal.ErrorCode)
	} else if err != nil {
		return web.Unreachable(failure.UploadFailed, "write "+w.display(), err)
	}
	return nil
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
