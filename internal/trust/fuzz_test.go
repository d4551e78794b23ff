package trust_test

import (
	"net/url"
	"path"
	"strings"
	"testing"
	"unicode"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/trust"
)

// FuzzURL judges a URL as it goes on the wire: what is trusted must lie under the source however a server
// reads its path, a token's host must be Azure's, and what is shown must hold no credential.
func FuzzURL(f *testing.F) {
	mutate.Add(f, 1000, "https://example.com/hooks/a/b.sh?sig=CANARY", "https://u:CANARY@EXAMPLE.com:443/hooks/%61/..a#CANARY",
		"https://acct.blob.core.windows.net/c/a%3Fsig=CANARY", "https://example.com/hooks/a/%252e./b")
	policy := trust.Policy{Sources: []string{"https://example.com/hooks"}}
	f.Fuzz(func(t *testing.T, raw []byte) {
		shown := trust.Display(string(raw))
		if strings.ContainsAny(shown, "?#") || strings.ContainsFunc(shown, unicode.IsControl) {
			t.Errorf("it is shown as %q", shown)
		}
		u, err := url.Parse(string(raw))
		if err != nil {
			return
		}
		if again, err := url.Parse(shown); err == nil && again.User != nil {
			t.Errorf("it is shown as %q", shown)
		}
		host := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(u.Host), ":443"), ":")
		if policy.Check(u, false) == nil {
			twice, _ := url.PathUnescape(u.Path)
			for _, read := range []string{u.EscapedPath(), u.Path, strings.ReplaceAll(u.Path, `\`, "/"), twice} {
				if u.Scheme != "https" || host != "example.com" || read != "" && !strings.HasPrefix(path.Clean(read)+"/", "/hooks/") {
					t.Errorf("it is trusted, and can be read as %q at %q", read, host)
				}
			}
		}
		_, cloud, _ := strings.Cut(host, ".blob.")
		if policy.IsBlob(u) && (u.Scheme != "https" || !strings.HasSuffix(cloud, ".net") && !strings.HasSuffix(cloud, ".cn") || strings.ContainsAny(host, `/\@:%`)) {
			t.Errorf("%q may get a token", host)
		}
	})
}

// FuzzImage wants a name to come back from its own spelling, and to stay in its place in a registry's URL.
func FuzzImage(f *testing.F) {
	mutate.Add(f, 500, "acct.azurecr.io/team/app:1.2", "busybox", "localhost:5000/a@sha256:"+strings.Repeat("0", 64), "[::1]:443/a/b", "host:443/a", "Host/a")
	f.Fuzz(func(t *testing.T, name []byte) {
		image, err := trust.ParseImage(string(name))
		if err != nil {
			return
		}
		if again, err := trust.ParseImage(image.String()); err != nil || again != image {
			t.Errorf("%+v comes back as %+v, %v", image, again, err)
		}
		want := "/v2/" + image.Repository + "/manifests/" + image.Tag + image.Digest
		if u, err := url.Parse("https://" + image.Host + want); err == nil && (u.Host != image.Host || path.Clean(u.Path) != want) {
			t.Errorf("%+v leads to %s", image, u)
		}
	})
}
