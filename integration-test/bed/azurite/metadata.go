//go:build integration

package azurite

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// PutWithMetadata writes a blob. It is safe for concurrent use.
func (s *Server) PutWithMetadata(ctx context.Context, name string, content []byte, metadata map[string]string) error {
	options := &blockblob.UploadOptions{Metadata: map[string]*string{}}
	for key, value := range metadata {
		options.Metadata[key] = &value
	}
	_, err := s.container.NewBlockBlobClient(name).Upload(ctx, streaming.NopCloser(bytes.NewReader(content)), options)
	return err
}

// Metadata returns that of every blob under a prefix, by the rest of its name.
func (s *Server) Metadata(t testing.TB, prefix string) map[string]map[string]string {
	t.Helper()
	options := &container.ListBlobsFlatOptions{Prefix: &prefix, Include: container.ListBlobsInclude{Metadata: true}}
	page, err := s.container.NewListBlobsFlatPager(options).NextPage(t.Context())
	bed.Must(t, err)
	blobs := map[string]map[string]string{}
	for _, item := range page.Segment.BlobItems {
		metadata := map[string]string{}
		for key, value := range item.Metadata {
			metadata[key] = *value
		}
		blobs[strings.TrimPrefix(*item.Name, prefix)] = metadata
	}
	return blobs
}
