//go:build integration

package windows

import (
	"crypto/sha1" //nolint:gosec // Windows names a certificate by it
	"encoding/binary"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

// registryBlob is how Windows stores both of these settings: a few numbers, and then fields with their lengths.
func registryBlob(numbers []uint32, fields ...string) string {
	blob, _ := binary.Append(nil, binary.LittleEndian, numbers) // they have a fixed size
	for _, field := range fields {
		blob = append(binary.LittleEndian.AppendUint32(blob, uint32(len(field))), field...)
	}
	return hex.EncodeToString(blob)
}

// Wine has neither netsh nor certutil, so the test writes what those would.
func TestADownloadTakesTheMachinesProxyAndARootThatAStepHasAdded(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	authority, err := sim.NewAuthority()
	bed.Must(t, err)
	proxy := sim.NewProxy(sim.ProxyConfig{
		Authority: authority, Serves: func(*url.URL) bool { return true },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) }),
	})
	t.Cleanup(proxy.Close)
	v.Run("reg", "add", `HKLM\Software\Microsoft\Windows\CurrentVersion\Internet Settings\Connections`, "/f", "/v", "WinHttpSettings", "/t", "REG_BINARY",
		"/d", registryBlob([]uint32{0x18, 0, 3}, strings.TrimPrefix(proxy.URL, "http://"), "*.inside.test"))
	const download = `{name: get, write: {'C:\got': {uri: "https://files.test/a"}}}`
	const trusted = "trustedSources: [https://files.test]\n"
	bed.WantFailure(t, v.Deploy(bed.Settings{Public: trusted + "steps: [" + download + "]"}), failure.DownloadFailed, "certificate")

	// The root goes into the account's store, as Wine deletes what is added to the machine's.
	root, _ := pem.Decode(authority.PEM())
	add := fmt.Sprintf(`reg add HKCU\Software\Microsoft\SystemCertificates\Root\Certificates\%X /f /v Blob /t REG_BINARY /d %s && mark "%%NO_PROXY%%"`,
		sha1.Sum(root.Bytes), registryBlob([]uint32{32, 1}, string(root.Bytes))) //nolint:gosec // as above
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps: [{name: root, shell: cmd, run: '" + add + "'}]"}))
	// A new runner reads the store afresh. Whether one that is running notices a root is up to Windows.
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: trusted + "steps: [" + download + "]"}))
	if got, marks := v.ReadFile(`C:\got`), v.Marks(); got != "files.test" || len(marks) != 1 || !strings.HasSuffix(marks[0], ",.inside.test") {
		t.Errorf("it downloaded %q, and the script's NO_PROXY was %q", got, marks)
	}
}
