//go:build integration

package azurite

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// URL is the container's.
func (s *Server) URL() string { return s.container.URL() }

// ContainerSAS returns a query that lets its bearer do this in the container for an hour.
func (s *Server) ContainerSAS(t testing.TB, permissions sas.ContainerPermissions) string {
	t.Helper()
	signed, err := s.container.GetSASURL(permissions, time.Now().Add(time.Hour), nil)
	bed.Must(t, err)
	_, query, _ := strings.Cut(signed, "?")
	return "?" + query
}

// Blobs returns the content of every blob under a prefix, by the rest of its name.
func (s *Server) Blobs(t testing.TB, prefix string) map[string]string {
	t.Helper()
	page, err := s.container.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: &prefix}).NextPage(t.Context())
	bed.Must(t, err)
	blobs := map[string]string{}
	for _, item := range page.Segment.BlobItems {
		download, err := s.container.NewBlobClient(*item.Name).DownloadStream(t.Context(), nil)
		bed.Must(t, err)
		content, err := io.ReadAll(download.Body)
		bed.Must(t, err)
		blobs[strings.TrimPrefix(*item.Name, prefix)] = string(content)
	}
	return blobs
}
