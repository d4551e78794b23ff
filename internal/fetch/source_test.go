package fetch

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// No request is made here: choosing a source does no I/O.
func TestTheCredentialFollowsFromTheURLAndTheSettings(t *testing.T) {
	const own, other = "acct.blob.core.windows.net/c/a", "other.blob.core.windows.net/acct/a"
	names := map[credential]string{anonymous: "none", sas: "sas", accountKey: "key", managedIdentity: "identity"}
	for _, c := range []struct{ with, uri, want string }{
		{"identity", "https://" + own, "identity"},
		{"identity", "https://" + own + someSAS, "sas"},
		{"identity", "https://files.test/a", "UntrustedSource"},
		{"identity pin", "https://acct.blob.core.windows.net.files.test/c/a", "none"},
		{"identity pin", "http://" + own, "none"},
		{"identity pin", "https://" + own, "identity, then none"},
		{"identity pin", "https://" + own + someSAS, "sas"},
		{"identity anonymous", "https://" + own, "identity"},
		{"identity trusted", "https://" + own, "identity"},
		{"identity anonymous trusted", "https://" + own, "identity, then none"},
		{"identity anonymous trusted", "https://" + other, "UntrustedSource"},
		{"key", "https://" + own, "key"},
		{"key", "https://" + own + someSAS, "sas"},
		{"key", "https://emulator.test/acct/c/a", "key"},
		{"key", "https://emulator.test/acct2/c/a", "UntrustedSource"},
		{"key", "https://" + other, "UntrustedSource"},
		{"key pin", "https://" + other, "none"},
		{"script", "https://" + own, "none"},
		{"script identity", "https://" + own, "identity, then none"},
		{"script identity", "http://" + own, "none"},
		{"script identity", "https://" + own + someSAS, "sas"},
		{"script key", "http://" + own + someSAS, "key"},
		{"script key", "https://" + other, "none"},
		{"script key", "https://acct.files.test/c/a", "none"},
		{"script", "ftp://files.test/a", "SettingsInvalid"},
		{"script", "https://files.test/%zz" + someSAS, "SettingsInvalid"},
	} {
		s := &settings.Settings{Steps: []settings.Step{{Name: "a"}}, StorageEndpoints: []string{"https://emulator.test"}}
		file := settings.File{URI: c.uri}
		for word := range strings.FieldsSeq(c.with) {
			switch word {
			case "script":
				s.Steps, s.CommandToExecute = nil, "true"
			case "identity":
				s.ManagedIdentity = &settings.Identity{}
			case "key":
				s.StorageAccountName, s.StorageAccountKey = "acct", someKey
			case "anonymous":
				file.Anonymous = true
			case "trusted":
				s.TrustedSources = []string{"https://acct.blob.core.windows.net/c"}
			case "pin":
				file = pinned(file, "")
			}
		}
		var got string
		chosen, err := New(Config{Machine: native.Machine(nil), Settings: s, Metadata: identity.NewService(func(string) string { return "" })}).webSourceOf(file, file.SHA256 != "")
		if err != nil {
			got = failure.From(err).Code.String()
		} else if got = names[chosen.credential]; chosen.fallback != nil {
			got += ", then " + names[chosen.fallback.credential]
		}
		if got != c.want {
			t.Errorf("%s, %s: got %s, want %s", c.with, c.uri, got, c.want)
		}
	}
}

func TestATokenGoesToBlobStorageAlone(t *testing.T) {
	b := newBed(t)
	b.wantContent(b.web.file("c/a"), "hello")
	b.wantContent(b.blobs.file("c/a"+someSAS+"%2B%3D&rscd=a;b"), "hello")
	want(t, b.metadata.seen())
	b.wantContent(b.blobs.file("c/dir%2Fb%20c"), "hello")

	want(t, b.web.sent("Authorization"), "")
	want(t, b.blobs.sent("Authorization"), "", "Bearer "+someToken)
	withSAS, withToken := b.blobs.seen()[0], b.blobs.seen()[1]
	want(t, []string{withSAS.FormValue("sig"), withSAS.FormValue("rscd"), withToken.RequestURI}, "canary+=", "a;b", "/c/dir%2Fb%20c")
	want(t, withToken.Header.Values("X-Ms-Version"), endpointVersion)
}

func TestAChallengeDoesNotChangeTheAudience(t *testing.T) {
	b := newBed(t)
	b.blobs.answer(withHeader("WWW-Authenticate", "Bearer authorization_uri=https://login.test/t/ resource_id=https://vault.test",
		refuse(401, "InvalidAuthenticationInfo")))
	b.wantRefusal(b.blobs.file("c/a"), failure.AccessDenied, "401 InvalidAuthenticationInfo", "tenant")
	if asked := b.metadata.seen(); len(asked) != 1 || asked[0].FormValue("resource") != identity.StorageAudience {
		t.Errorf("asked for %v", asked)
	}
}

func TestCustomScriptsKeyForcesHTTPSAndDropsTheQuery(t *testing.T) {
	b := newBed(t)
	b.useCustomScript()
	b.useKey()
	file := b.blobs.file("acct/c/a" + someSAS)
	file.URI = strings.Replace(file.URI, "https:", "http:", 1)
	b.wantContent(file, "hello")
	if r := b.blobs.seen()[0]; r.RequestURI != "/acct/c/a" || !strings.HasPrefix(r.Header.Get("Authorization"), "SharedKey acct:") {
		t.Errorf("got %s with %v", r.RequestURI, r.Header)
	}
}

func TestANewRoleIsWaitedForAndNeverBypassed(t *testing.T) {
	b := newBed(t)
	b.metadata.answer(withHeader("Retry-After", "70", refuse(410, "")), grant)
	b.blobs.answer(refuse(403, "AuthorizationPermissionMismatch"), refuse(403, "AuthorizationFailure"), content("hello"))
	b.wantContent(b.blobs.file("c/a.sh"), "hello")

	bearer := "Bearer " + someToken
	want(t, b.blobs.sent("Authorization"), bearer, bearer, bearer)
	met := b.obstacles()
	b.wantFailure(met[0], failure.IdentityUnavailable, "c/a.sh", "410")
	b.wantFailure(met[1], failure.AccessDenied, "c/a.sh", "system-assigned", objectID, "AuthorizationPermissionMismatch", "Storage Blob Data Reader")
	b.wantFailure(met[2], failure.AccessDenied, "AuthorizationFailure", "firewall")
	if b.pauses[0].Seconds() < 70 {
		t.Errorf("paused %v", b.pauses)
	}
}

func TestAnUnpinnedBlobIsNotAskedForWithoutTheIdentity(t *testing.T) {
	b := newBed(t)
	b.metadata.answer(refuse(400, ""))
	b.wantRefusal(b.blobs.file("c/a"), failure.IdentityUnavailable, "c/a", "system-assigned identity", "give the file a sha256")
	want(t, b.blobs.seen())
}

func TestCustomScriptFallsBackToAnAnonymousRequest(t *testing.T) {
	noRole, private, hello := refuse(403, "AuthorizationPermissionMismatch"), refuse(404, "ResourceNotFound"), content("hello")
	bearer := "Bearer " + someToken
	for name, c := range map[string]struct {
		metadata http.HandlerFunc
		blobs    []http.HandlerFunc
		sent     []string
		code     failure.Code
	}{
		"no role":               {grant, []http.HandlerFunc{noRole, hello}, []string{bearer, ""}, 0},
		"no identity":           {refuse(400, ""), []http.HandlerFunc{hello}, []string{""}, 0},
		"metadata down":         {refuse(500, ""), []http.HandlerFunc{hello}, []string{""}, 0},
		"no identity, busy":     {refuse(400, ""), []http.HandlerFunc{refuse(503, ""), hello}, []string{"", ""}, 0},
		"private, a new role":   {grant, []http.HandlerFunc{noRole, private, hello}, []string{bearer, "", bearer}, 0},
		"private, no identity":  {refuse(400, ""), []http.HandlerFunc{private}, []string{""}, failure.IdentityUnavailable},
		"but not for a missing": {grant, []http.HandlerFunc{refuse(404, "BlobNotFound")}, []string{bearer}, failure.FileNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.useCustomScript()
			b.metadata.answer(c.metadata)
			b.blobs.answer(c.blobs...)
			if c.code == 0 {
				b.wantContent(b.blobs.file("c/a"), "hello")
			} else {
				b.wantRefusal(b.blobs.file("c/a"), c.code)
			}
			want(t, b.blobs.sent("Authorization"), c.sent...)
		})
	}
}

func TestAFinalAnswerFailsAtOnceWithItsCause(t *testing.T) {
	denied := refuse(403, "AuthenticationFailed")
	inBody := func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, "<Error><Code>ContainerNotFound</Code></Error>")
	}
	for _, c := range []struct {
		name    string
		handler http.HandlerFunc
		code    failure.Code
		phrase  string
	}{
		{"c/a" + someSAS, refuse(404, "BlobNotFound"), failure.FileNotFound, "/c/a was not found (404 BlobNotFound)"},
		{"c/a" + someSAS, inBody, failure.FileNotFound, "404 ContainerNotFound"},
		{"c/a" + someSAS, denied, failure.AccessDenied, "the SAS was refused (403 AuthenticationFailed)"},
		{"c/a?sig=canary&se=2001-02-03T04%3A05%3A06Z", denied, failure.AccessDenied, "expired on 2001-02-03 at 04:05 UTC"},
		{"c/a" + someSAS + "&ske=2001-02-03T04:05Z", denied, failure.AccessDenied, "expired on 2001-02-03"},
		{"c/a" + someSAS + "&st=2998-01-01", denied, failure.AccessDenied, "not valid before 2998-01-01"},
		{"c/a" + someSAS, refuse(403, "AuthorizationFailure"), failure.AccessDenied, "firewall"},
		{"c/a?sig=canary&se=2001-02-03", refuse(403, "AuthorizationFailure"), failure.AccessDenied, "Make a new SAS"},
		{"acct/c/a", refuse(400, "InvalidAuthenticationInfo"), failure.AccessDenied, "the account key was refused"},
		{"acct/c/a", denied, failure.AccessDenied, "the account key was refused"},
		{"c/a", refuse(409, "PublicAccessNotPermitted"), failure.AccessDenied, "without credentials"},
		{"c/a", refuse(404, ""), failure.FileNotFound, "A private blob"},
		{"c/a", refuse(409, "BlobArchived"), failure.DownloadFailed, "409 BlobArchived The blob is in the archive tier"},
		{"acct/c/a", refuse(403, "AccountIsDisabled"), failure.AccessDenied, "Enable the storage account"},
		{"c/a" + someSAS, refuse(403, "KeyBasedAuthenticationNotPermitted"), failure.AccessDenied, "user delegation SAS"},
		{"c/a", refuse(203, ""), failure.DownloadFailed, "no sign-in"},
		{"c/a", refuse(400, "sig=canary"), failure.DownloadFailed, "400 Bad Request"},
		{"c/a", refuse(204, ""), failure.DownloadFailed, "204 No Content"},
		{"c/a", refuse(206, ""), failure.DownloadFailed, "206 Partial Content"},
		{"c/a", refuse(304, ""), failure.DownloadFailed, "304 Not Modified"},
		{"c/a", refuse(412, ""), failure.DownloadFailed, "412 Precondition Failed"},
	} {
		t.Run(c.phrase, func(t *testing.T) {
			b := newBed(t)
			b.useKey()
			b.blobs.answer(c.handler)
			b.wantRefusal(b.blobs.file(c.name), c.code, c.phrase)
		})
	}
}

func TestAnUnlistedBlobHostGetsNoKeyAndTheAdviceSaysWhy(t *testing.T) {
	b := newBed(t)
	b.useCustomScript()
	b.useKey()
	stack := b.servePlain()
	b.routes["acct.blob.stack.test:80"] = stack.Listener.Addr().String()
	stack.answer(refuse(404, "ResourceNotFound"), refuse(401, "NoAuthenticationInformation"))
	for _, code := range []failure.Code{failure.FileNotFound, failure.AccessDenied} {
		b.wantRefusal(settings.File{URI: "http://acct.blob.stack.test/c/a"}, code, "storageEndpoints")
	}
	want(t, stack.sent("Authorization"), "", "")
}

func TestNoCredentialFollowsARedirectEvenToTheSameHost(t *testing.T) {
	for name, prepare := range map[string]func(*bed) (*server, settings.File){
		"token": func(b *bed) (*server, settings.File) { return b.blobs, b.blobs.file("c/a") },
		"key":   func(b *bed) (*server, settings.File) { b.useKey(); return b.blobs, b.blobs.file("acct/c/a") },
		"SAS":   func(b *bed) (*server, settings.File) { return b.web, b.web.file("c/a" + someSAS) },
		"password": func(b *bed) (*server, settings.File) {
			return b.web, settings.File{URI: strings.Replace(b.web.URL, "//", "//user:canary@", 1) + "/a"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			s, file := prepare(b)
			s.answer(redirect("/b"), redirect("/c"), content("hello"))
			b.wantContent(file, "hello")
			want(t, s.sent("Authorization", "Referer")[1:], "", "")
			if first := s.seen()[0]; first.Header.Get("Authorization")+first.URL.RawQuery == "" {
				t.Error("there was no credential to begin with")
			}
		})
	}
}

func TestARedirectThatGetsNowhereFailsAtOnce(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		untrusted := b.serveTLS()
		s.answer(redirect(untrusted.URL + "/b" + someSAS))
		b.wantRefusal(s.file("c/a"), failure.UntrustedSource, untrusted.URL+"/b")
		want(b, untrusted.seen())

		s.answer(redirect("/again" + someSAS))
		b.wantRefusal(s.file("c/a"), failure.DownloadFailed, "more than 10 times")

		s.answer(redirect("/b"), refuse(403, ""))
		b.wantRefusal(s.file("c/a"), failure.AccessDenied, "credentials do not follow a redirect")
	})
}

func TestAnUntrustedFileIsRefusedEvenFromTheCache(t *testing.T) {
	b := newBed(t)
	b.wantContent(b.web.file("a"), "hello")
	b.settings.TrustedSources = nil
	_, err := b.fetcher().Digest(t.Context(), b.web.file("a"), false, nil)
	b.wantFailure(err, failure.UntrustedSource)
	b.wantFailure(b.fetcher().Ensure(t.Context(), b.web.file("a"), digestOf("hello"), nil), failure.UntrustedSource)
}
