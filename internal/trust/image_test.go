package trust_test

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/trust"
)

var pin = "@sha256:" + strings.Repeat("a", 64)

func TestImageNamesAreSpeltOutAsRuntimesDo(t *testing.T) {
	for name, want := range map[string]string{
		"nginx":                      "docker.io/library/nginx:latest",
		"index.docker.io/team/app:1": "docker.io/team/app:1",
		"Acct.AzureCR.io:443/app:V1": "acct.azurecr.io/app:V1",
		"localhost:5000/app" + pin:   "localhost:5000/app" + pin,
		"example.com/app:1" + pin:    "example.com/app:1" + pin,
		"host:443/app":               "host:443/app:latest",
		"Host/app":                   "host:443/app:latest",
		"host/app":                   "docker.io/host/app:latest",
		"localhost:443/app":          "localhost/app:latest",
		"my_host.example/app":        "",
		"example.com/team/../app":    "",
		"https://example.com/app":    "",
		"me:secret@example.com/app":  "",
		"example.com/App":            "",
		"example.com/app@sha256:abc": "",
	} {
		if got, err := trust.ParseImage(name); err == nil && got.String() != want || err != nil && (want != "" || strings.Contains(err.Error(), "example.com")) {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestAnImageNeedsAReasonToBeTrusted(t *testing.T) {
	open := trust.Policy{Registries: []string{"listed.example.com:5000"}}
	narrow := trust.Policy{Registries: open.Registries, Sources: []string{"oci://a.azurecr.io/team/", "https://Example.com:443", "http://plain.example.com"}}
	for name, want := range map[string][2]bool{
		"a.azurecr.io/team":            {true, true},
		"a.azurecr.io/team/app:1":      {true, true},
		"a.azurecr.io/team-old/app":    {true, false},
		"b.azurecr.us/team/app":        {true, false},
		"b.azurecr.cn/app":             {true, false},
		"listed.example.com:5000/app":  {true, false},
		"other.example.com/app" + pin:  {true, false},
		"example.com/any/app":          {false, true},
		"listed.example.com/app":       {},
		"plain.example.com/app":        {},
		"a.azurecr.io.example.com/app": {},
		"a-azurecr.io/app":             {},
		"a.azurecr.io:8443/team/app":   {},
		"azurecr.io/app":               {},
		"nginx":                        {},
	} {
		image, err := trust.ParseImage(name)
		if got := [2]bool{open.CheckImage(image) == nil, narrow.CheckImage(image) == nil}; got != want || err != nil {
			t.Errorf("%s: got %v (%v), want %v", name, got, err, want)
		}
	}
}
