package sim_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"

	"github.com/afterboot/afterboot/integration-test/bed/https"
	"github.com/afterboot/afterboot/internal/sim"
)

func oneBlob() fstest.MapFS { return fstest.MapFS{"c/a.sh": {Data: []byte("0123456789")}} }

func TestStorageNeedsACredential(t *testing.T) {
	metadata := sim.NewMetadata()
	bearer := func(from *sim.Metadata, resource, version string) []string {
		token, _ := askToken(from, resource, "")
		return []string{"Authorization", "Bearer " + token, "x-ms-version", version}
	}
	token := bearer(metadata, storageAudience, "2020-04-08")
	for name, c := range map[string]struct {
		query          string
		headers        []string
		denied, public bool
		credential     sim.Credential
		status         int
		code           string
	}{
		"token":           {headers: token, credential: sim.Token, status: 200},
		"SAS":             {query: "?sig=x&se=2999-01-01", credential: sim.SAS, status: 200},
		"shared key":      {headers: []string{"Authorization", "SharedKey acct:x"}, credential: sim.SharedKey, status: 200},
		"public":          {public: true, credential: sim.Anonymous, status: 200},
		"nothing":         {credential: sim.Anonymous, status: 401, code: "NoAuthenticationInformation"},
		"no role":         {headers: token, denied: true, credential: sim.Token, status: 403, code: "AuthorizationPermissionMismatch"},
		"expired SAS":     {query: "?sig=x&se=2001-01-01T00:00:00Z", credential: sim.SAS, status: 403, code: "AuthenticationFailed"},
		"old version":     {headers: bearer(metadata, storageAudience, ""), credential: sim.Token, status: 403, code: "AuthenticationFailed"},
		"wrong audience":  {headers: bearer(metadata, "https://vault.test", "2020-04-08"), credential: sim.Token, status: 401, code: "InvalidAuthenticationInfo"},
		"another's token": {headers: bearer(sim.NewMetadata(), storageAudience, "2020-04-08"), credential: sim.Token, status: 401, code: "InvalidAuthenticationInfo"},
	} {
		storage := sim.NewStorage(oneBlob(), metadata)
		storage.Deny(c.denied)
		storage.AllowAnonymous(c.public)
		got := get(storage, "/c/a.sh"+c.query, c.headers...)
		if got.status != c.status || got.header.Get("x-ms-error-code") != c.code || (got.body == "0123456789") != (c.code == "") {
			t.Errorf("%s: got %+v", name, got)
		}
		if seen := storage.Requests(); len(seen) != 1 || seen[0].Credential != c.credential || seen[0].Status != c.status {
			t.Errorf("%s: recorded %+v", name, seen)
		}
	}
}

func TestStorageHasOnlyFiles(t *testing.T) {
	storage := sim.NewStorage(oneBlob(), nil)
	for _, path := range []string{"/c/b.sh", "/c", "/", "/c/../c/a.sh"} {
		if got := get(storage, path+"?sig=x"); got.status != http.StatusNotFound || !strings.Contains(got.body, "<Code>BlobNotFound</Code>") {
			t.Errorf("%s: got %+v", path, got)
		}
	}
}

func TestETagFollowsContent(t *testing.T) {
	blobs := oneBlob()
	storage := sim.NewStorage(blobs, nil)
	etag := get(storage, "/c/a.sh?sig=x").header.Get("ETag")
	if got := get(storage, "/c/a.sh?sig=x", "If-None-Match", etag); got.status != http.StatusNotModified || got.body != "" {
		t.Errorf("unchanged: got %+v", got)
	}
	blobs["c/a.sh"].Data = []byte("9876543210")
	if got := get(storage, "/c/a.sh?sig=x", "If-None-Match", etag); got.body != "9876543210" {
		t.Errorf("changed: got %+v", got)
	}
}

func TestTheSDKReadsRangesAndUnderstandsRefusals(t *testing.T) {
	server, err := https.Serve(newAuthority(t), sim.NewStorage(oneBlob(), nil))
	must(t, err)
	defer server.Close()
	client, err := blob.NewClientWithNoCredential(server.URL+"/c/a.sh?sig=x", &blob.ClientOptions{
		ClientOptions: azcore.ClientOptions{Transport: server.Client()},
	})
	must(t, err)
	from := func(offset int64, etag *azcore.ETag) (blob.DownloadStreamResponse, error) {
		return client.DownloadStream(t.Context(), &blob.DownloadStreamOptions{
			Range:            blob.HTTPRange{Offset: offset},
			AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: etag}},
		})
	}

	properties, err := client.GetProperties(t.Context(), nil)
	must(t, err)
	rest, err := from(7, properties.ETag)
	must(t, err)
	defer rest.Body.Close()
	if body, err := io.ReadAll(rest.Body); string(body) != "789" {
		t.Errorf("from byte 7: %q, %v", body, err)
	}
	if _, err := from(7, new(azcore.ETag(`"0x0"`))); !bloberror.HasCode(err, bloberror.ConditionNotMet) {
		t.Errorf("with a stale ETag: %v", err)
	}
	if _, err := from(70, nil); !bloberror.HasCode(err, bloberror.InvalidRange) {
		t.Errorf("past the end: %v", err)
	}
}
