package registry

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/trust"
)

func onWindows(version string) *v1.Platform {
	return &v1.Platform{OS: "windows", Architecture: "amd64", OSVersion: version}
}

func TestWindowsGetsTheNewestImageThatItCanRun(t *testing.T) {
	const server2019, server2022, annual, server2025 = "10.0.17763", "10.0.20348", "10.0.25398", "10.0.26100"
	for _, c := range []struct{ machine, offered, want string }{
		{server2019, "10.0.20348.1 10.0.17763.999 10.0.17763.1000 10.0.14393.9999", "10.0.17763.1000"},
		{server2019, "10.0.14393.1 10.0.20348.1", "none"},
		{server2022, "10.0.17763.1 10.0.20348 10.0.26100.1", "10.0.20348"},
		{server2022, "10.0.17763.1 10.0.26100.1", "none"},
		{annual, "10.0.17763.1 10.0.20348.1 10.0.26100.1", "10.0.20348.1"},
		{server2025, "10.0.20348.9999 10.0.26100.1", "10.0.26100.1"},
		{server2025, "10.0.17763.1 10.0.20348.1", "10.0.20348.1"},
		{"10.0.26200", "10.0.20348.1", "none"},
		{"10.0.26200", "10.0.26100.1", "10.0.26100.1"},
		{server2022, "any 10.0.20348.1", "10.0.20348.1"},
		{server2022, "10.0.17763.1 any", "any"},
		{server2022, "ltsc2022 10.0 11.0.20348.1", "none"},
	} {
		entries := []v1.Descriptor{{Platform: &amd64}, {}}
		for version := range strings.FieldsSeq(c.offered) {
			entries = append(entries, v1.Descriptor{Platform: onWindows(strings.TrimPrefix(version, "any")), ArtifactType: version})
		}
		if got, found := choose(entries, *onWindows(c.machine)); found != (c.want != "none") || found && got.ArtifactType != c.want {
			t.Errorf("%+v: got %q", c, got.ArtifactType)
		}
	}
}

func TestAnImageForOtherBuildsSaysWhichItHas(t *testing.T) {
	b := newBed(t)
	b.content["1"] = fmt.Appendf(nil, `{"mediaType": %q, "manifests": [{"digest": %q, "platform": %s}]}`, types.OCIImageIndex,
		b.image("amd64").Digest, `{"os": "windows", "architecture": "amd64", "os.version": "10.0.17763.1"}`)
	_, err := b.Resolve(t.Context(), must(trust.ParseImage(other+"/app:1")), *onWindows("10.0.20348"), nil, func(*failure.Error) {})
	b.wantFinal(err, failure.PlatformMissing, "this machine is windows/amd64:10.0.20348, and the image is for windows/amd64:10.0.17763.1")
}

func TestAForeignLayerComesFromItsOwnPlaceIfThatIsTrusted(t *testing.T) {
	const base = "base.example.com"
	for name, c := range map[string]struct {
		url, served string
		sources     []string
		code        failure.Code
		phrase      string
	}{
		"by its digest":  {url: "https://" + base + "/layer", served: "content"},
		"as listed":      {url: "https://" + base + "/layer", served: "content", sources: []string{"oci://" + other, "https://" + base}},
		"not listed":     {url: "https://" + base + "/layer", sources: []string{"oci://" + other}, code: failure.UntrustedSource, phrase: "outside its registry"},
		"not over HTTPS": {url: "http://" + base + "/layer", code: failure.ImageInvalid, phrase: "lacks one of its layers"},
		"another's":      {url: "https://" + base + "/layer", served: "CONTENT", code: failure.HashMismatch, phrase: "outside its registry"},
	} {
		t.Run(name, func(t *testing.T) {
			b, dir := newBed(t), t.TempDir()
			b.config.Settings.TrustedSources = c.sources
			b.handler = b.guarded(`Basic realm="r"`, func(w http.ResponseWriter, r *http.Request) {
				if r.Host == base {
					fmt.Fprint(w, c.served)
				} else {
					http.NotFound(w, r)
				}
			})
			layer := Document{Content: []byte("content")}.Descriptor()
			layer.URLs = []string{c.url}
			_, err := b.download(dir, layer)
			if sent, asked := b.secrets[base]; sent != "" || asked != (c.served != "") {
				t.Errorf("its place was asked (%t), with %q", asked, sent)
			}
			if c.phrase != "" {
				b.wantFinal(err, c.code, c.phrase)
			} else if got, _ := os.ReadFile(fetch.LayerPath(dir, layer.Digest.Hex)); string(got) != "content" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
