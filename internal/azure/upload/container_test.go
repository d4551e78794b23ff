package upload_test

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/upload"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

func TestAnyTextInABlobsNameArrivesAsItIsAndLeavesTheSASAlone(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		t.Fatal(err)
	}
	var vmName atomic.Pointer[string]
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		name, _ := json.Marshal(vmName.Load())
		fmt.Fprintf(w, `{"compute": {"vmId": "id", "name": %s}}`, name)
	}))
	defer metadata.Close()
	var written atomic.Pointer[url.URL]
	storage := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		written.Store(r.URL)
		w.WriteHeader(http.StatusCreated)
	}))
	defer storage.Close()
	getenv := func(name string) string { return map[string]string{"AFTERBOOT_METADATA_ENDPOINT": metadata.URL}[name] }
	s := &settings.Settings{
		StorageEndpoints: []string{storage.URL},
		CACertificates:   []string{string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: storage.Certificate().Raw}))},
	}
	outside, service := web.Outside(s, getenv, func() (string, []string) { return "", nil }), identity.NewService(getenv)
	defer outside.Close()
	fetcher := fetch.New(fetch.Config{Machine: native.Machine(nil), CacheDir: t.TempDir(), Settings: s, Web: outside, Metadata: service})

	rapid.Check(t, func(t *rapid.T) {
		prefix, vm, name := mutate.Text().Draw(t, "prefix")+"p", mutate.Text().Draw(t, "vm"), "1/"+mutate.Text().Draw(t, "step")+".log"
		sas := url.Values{"sig": {mutate.Text().Draw(t, "signature")}}
		vmName.Store(&vm)
		container := upload.Container{URI: storage.URL + "/logs/" + url.PathEscape(prefix) + "/?" + sas.Encode(), Fetcher: fetcher, Metadata: service}
		if err := container.Put(t.Context(), name, &output.Snapshot{}); err != nil {
			t.Fatal(err)
		}
		if got := written.Load(); got.Path != "/logs/"+prefix+"/"+vm+"-id/"+name || got.Query().Encode() != sas.Encode() {
			t.Errorf("it wrote %s", got)
		}
	})
}
