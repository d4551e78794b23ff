package goalstate

import (
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/smallstep/pkcs7"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/afterboot/afterboot/internal/retry"
)

const extensionName = "Contoso.Afterboot"

// The library takes its cipher from a variable, and its default is not one of Azure's.
func init() { pkcs7.ContentEncryptionAlgorithm = pkcs7.EncryptionAlgorithmAES128CBC }

// Keys are slow to make, so the tests share them.
var transportPair, tenantPair = newTransportKey(), newTransportKey()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tenant() (*rsa.PrivateKey, *x509.Certificate) {
	return tenantPair.private, must(x509.ParseCertificate(tenantPair.certificate))
}

func seal(plain []byte, to *x509.Certificate) string {
	return base64.StdEncoding.EncodeToString(must(pkcs7.Encrypt(plain[:len(plain):len(plain)], []*x509.Certificate{to})))
}

// protectedFields returns the JSON members that carry protected settings.
func protectedFields(plain string) string {
	_, certificate := tenant()
	return fmt.Sprintf(`"protectedSettings": %q, "protectedSettingsCertThumbprint": "%x"`, seal([]byte(plain), certificate), sha1.Sum(certificate.Raw))
}

// fake is both services on one port. It starts with settings in ExtensionsConfig and no vmSettings.
type fake struct {
	url    string
	client *Client

	mu       sync.Mutex
	handlers map[string]http.HandlerFunc // by path
	asked    map[string]int
}

func newFake(t *testing.T) *fake {
	f := &fake{handlers: map[string]http.HandlerFunc{}, asked: map[string]int{}}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL
	f.client = &Client{extension: extensionName, transportKey: transportPair, platform: newPlatform(func(string) string { return f.url })}
	f.goalState(f.url)
	f.config(plugin(runtimeSettings(`"publicSettings": {"from": "fabric"}`)))
	f.handle("/certificates", serveCertificates)
	return f
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	f.asked[r.URL.Path]++
	handler := f.handlers[r.URL.Path]
	f.mu.Unlock()
	if handler == nil {
		handler = http.NotFound
	}
	handler(w, r)
}

func (f *fake) handle(path string, handler http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handlers[path] = handler
}

func (f *fake) count(path string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.asked[path]
}

func (f *fake) answer(path, body string) {
	f.handle(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "\uFEFF", body) })
}

func (f *fake) refuse(path string, status int, retryAfter string) {
	f.handle(path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
	})
}

// goalState has the other documents be at base.
func (f *fake) goalState(base string) {
	f.answer("/machine/", `<?xml version="1.0" encoding="utf-8"?><GoalState><Container><ContainerId>c</ContainerId>
		<RoleInstanceList><RoleInstance><Configuration><ConfigName>n</ConfigName>
		<ExtensionsConfig>`+base+`/config</ExtensionsConfig><Certificates>`+base+`/certificates</Certificates>
		</Configuration></RoleInstance></RoleInstanceList></Container></GoalState>`)
}

// config sets an ExtensionsConfig that was made at tick 100.
func (f *fake) config(content string) {
	f.answer("/config", `<Extensions>`+content+`<InVMGoalStateMetaData createdOnTicks="100"/></Extensions>`)
}

func plugin(settings string) string {
	return `<Plugins><Plugin name="contoso.afterboot" version="1.0" state="enabled"/></Plugins>
		<PluginSettings><Plugin name="CONTOSO.AFTERBOOT" version="1.0">` + settings + `</Plugin></PluginSettings>`
}

func runtimeSettings(fields string) string {
	return `<RuntimeSettings seqNo="3">` + html.EscapeString(`{"runtimeSettings": [{"handlerSettings": {`+fields+`}}]}`) + `</RuntimeSettings>`
}

// fastTrack sets vmSettings that win. Each pair of edits is a text and its replacement.
func (f *fake) fastTrack(edits ...string) {
	f.answer("/vmSettings", strings.NewReplacer(edits...).Replace(`{
		"hostGAPluginVersion": "1.0.8.133", "extensionGoalStatesSource": "FastTrack",
		"extensionsLastModifiedTickCount": 101, "onHold": false,
		"extensionGoalStates": [{
			"name": "contoso.afterboot", "state": "enabled", "settingsSeqNo": 4, "isMultiConfig": false, "dependsOn": [],
			"settings": [{"publicSettings": "{\"from\": \"fastTrack\"}"}]}]}`))
}

// serveCertificates sends a bundle like Azure's: 3DES, with a certificate that has no key beside the tenant's.
func serveCertificates(w http.ResponseWriter, r *http.Request) {
	key, certificate := tenant()
	transport := must(x509.ParseCertificate(must(base64.StdEncoding.DecodeString(r.Header.Get("x-ms-guest-agent-public-x509-cert")))))
	bundle := must(pkcs12.LegacyDES.Encode(key, certificate, []*x509.Certificate{transport}, ""))
	fmt.Fprintf(w, "<CertificateFile><Data>\n  %s\n</Data></CertificateFile>", seal(bundle, transport))
}

func (f *fake) wantGoal(t *testing.T, want string) {
	t.Helper()
	goal, err := f.client.Fetch(t.Context())
	if got := fmt.Sprintf("%d %s%s", goal.Sequence, goal.Sections.Public, goal.Sections.Protected); err != nil || got != want {
		t.Fatalf("got %s, %v; want %s", got, err, want)
	}
}

func (f *fake) wantDeclined(t *testing.T, phrase string) {
	t.Helper()
	_, err := f.client.Fetch(t.Context())
	if _, ok := errors.AsType[*Declined](err); !ok || !says(err, phrase) {
		t.Fatalf("got %T %v, want it declined with %q", err, err, phrase)
	}
}

func (f *fake) wantUnavailable(t *testing.T, phrase string) (wait time.Duration) {
	t.Helper()
	_, err := f.client.Fetch(t.Context())
	unavailable, ok := errors.AsType[*retry.Obstacle](err)
	if !ok || !says(err, phrase) {
		t.Fatalf("got %T %v, want it unavailable with %q", err, err, phrase)
	}
	return unavailable.Wait
}

// says also checks that the error quotes nothing of the settings, in which tests put a canary.
func says(err error, phrase string) bool {
	return strings.Contains(err.Error(), phrase) && !strings.Contains(err.Error(), "CANARY")
}
