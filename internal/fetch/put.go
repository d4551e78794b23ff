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
	"github.com/afterboot/afterboot/internal/retry"
)

const putTimeout = 5 * time.Minute

// PutText streams text into a blob, in one try, with the credential that a file there would be read with.
// No redirect is followed. The error is a *retry.Obstacle, or else final.
func (f *Fetcher) PutText(ctx context.Context, u *url.URL, text io.ReadSeeker) error {
	w := &webSource{fetcher: f, policy: f.config.Settings.Trust(), url: u, credential: f.credentialFor(u)}
	ctx, cancel := context.WithTimeout(ctx, putTimeout)
	defer cancel()
	client, err := w.blockBlobClient(ctx)
	if err == nil {
		_, err = client.Upload(ctx, streaming.NopCloser(text), &blockblob.UploadOptions{
			HTTPHeaders: &blob.HTTPHeaders{BlobContentType: new("text/plain; charset=utf-8")},
		})
	}
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return w.explainPut(refusal.RawResponse, refusal.ErrorCode)
	} else if err != nil {
		return Unreachable(failure.UploadFailed, "write "+w.display(), err)
	}
	return nil
}

func (w *webSource) blockBlobClient(ctx context.Context) (*blockblob.Client, error) {
	options, key, err := w.blobAccess(ctx)
	switch {
	case err != nil:
		return nil, err
	case key != nil:
		return blockblob.NewClientWithSharedKeyCredential(w.blobURL(), key, &blockblob.ClientOptions{ClientOptions: options})
	}
	return blockblob.NewClientWithNoCredential(w.blobURL(), &blockblob.ClientOptions{ClientOptions: options})
}

func (w *webSource) explainPut(resp *http.Response, code string) error {
	status, answer := resp.StatusCode, answerText(resp.StatusCode, code)
	answered := func(advice string) *failure.Error {
		return failure.New(failure.UploadFailed, advice, "cannot write %s: the server answered %s", w.display(), answer)
	}
	switch {
	case MayPass(status):
		return &retry.Obstacle{Failure: answered("Check the account's health and its rate limits."), Wait: PauseAsked(resp.Header)}
	case status == http.StatusNotFound:
		return answered("Create the container, or correct outputUri.")
	case status == http.StatusUnauthorized, status == http.StatusForbidden, code == "InvalidAuthenticationInfo":
		return w.refused(writing, resp, code, answer)
	}
	return answered(cmp.Or(storageAdvice[code], "Check that outputUri is a container that takes block blobs, and lets them be replaced."))
}
