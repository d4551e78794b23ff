package goalstate

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
)

// canned answers every request from memory.
type canned []byte

func (c canned) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		if _, err := http.ReadRequest(bufio.NewReader(server)); err == nil {
			fmt.Fprintf(server, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(c), []byte(c))
		}
	}()
	return client, nil
}

// FuzzListing reads a document as each channel's. No error may quote the settings, and those that are
// taken must be JSON, under a sequence number, of an extension that the document enables.
func FuzzListing(f *testing.F) {
	const base = "http://127.0.0.1:1"
	seeds := []string{
		`<Extensions><Plugins><Plugin name="x" version="1" state="enabled"/></Plugins><PluginSettings><Plugin name="X" version="1"><DependsOn dependencyLevel="0"/>` +
			`<RuntimeSettings seqNo="3">{"runtimeSettings":[{"handlerSettings":{"publicSettings":{"CANARY":1.10},"protectedSettings":"CANARY00"}}]}</RuntimeSettings>` +
			`</Plugin></PluginSettings><InVMGoalStateMetaData createdOnTicks="5"/></Extensions>`,
		`{"hostGAPluginVersion":"1.0.8.133","extensionsLastModifiedTickCount":5,"extensionGoalStates":[{"name":"x","state":"enabled","settingsSeqNo":3,` +
			`"settings":[{"publicSettings":"{\"CANARY\":1e2}","protectedSettings":"CANARY00"}]}]}`,
	}
	mutate.Add(f, 500, seeds...)
	f.Fuzz(func(t *testing.T, document []byte) {
		p, taken := newPlatform(func(string) string { return base }), false
		p.web.Dial = canned(document).dial
		for _, read := range []func() (*listing, error){
			func() (*listing, error) { return p.extensionsConfig(t.Context(), instance{ExtensionsConfig: base}) },
			func() (*listing, error) { return p.vmSettings(t.Context(), instance{}) },
		} {
			all, err := read()
			var o order
			if err == nil && all != nil {
				o, err = all.order("x")
			}
			switch {
			case err != nil && strings.Contains(err.Error(), "CANARY") && !strings.Contains(err.Error(), "its state is"):
				t.Errorf("got %v", err)
			case err != nil || all == nil:
			case o.sequence < 0, o.public == nil && len(o.protected) == 0, o.public != nil && !json.Valid(o.public):
				t.Errorf("got %+v", o)
			default:
				taken = true
			}
		}
		isSeed := string(document) == seeds[0] || string(document) == seeds[1]
		if mayEnable := bytes.Contains(document, []byte("enabled")) || bytes.ContainsAny(document, `&\`); taken && !mayEnable || isSeed && !taken {
			t.Errorf("taken is %v", taken)
		}
	})
}

// FuzzThroughPython wants respelling to change no value, and a second pass to change nothing.
func FuzzThroughPython(f *testing.F) {
	mutate.Add(f, 500, `{"a": [1.10, 1e16, 0.00001, -0, -0.0, 12345678901234567890], "a\u00e9": {"b": 1E2, "b": 2.5e-3}}`, "[0.1]")
	f.Fuzz(func(t *testing.T, text []byte) {
		var before, after any
		if json.Unmarshal(text, &before) != nil || before == nil {
			t.Skip("it is not JSON, or has a number past a float's range")
		}
		once, err := throughPython(text)
		if err != nil || json.Unmarshal(once, &after) != nil || !reflect.DeepEqual(before, after) {
			t.Fatalf("got %s, %v", once, err)
		}
		if twice, err := throughPython(once); err != nil || !bytes.Equal(once, twice) {
			t.Errorf("%s becomes %s, %v", once, twice, err)
		}
	})
}
