package wait

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
)

// FuzzReply wants an answer only from a body that gives one, a message that is one short line, and no error to quote the body.
func FuzzReply(f *testing.F) {
	mutate.Add(f, 500, `{"result": "success", "message": "CANARY\u001b[2J\r\n\u202e", "waitId": "a", "vmId": "b"}`, "\uFEFF"+`{"Result": "FAILURE"}`)
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := parseReply(body)
		if err != nil {
			if strings.Contains(err.Error(), "CANARY") || r != (reply{}) {
				t.Errorf("got %+v, %v", r, err)
			}
			return
		}
		if spelt := strings.ToLower(string(body)); r.Result != Success && r.Result != Failure || !strings.Contains(spelt, string(r.Result)) && !strings.ContainsAny(spelt, "\\\x00") {
			t.Errorf("the result is %q", r.Result)
		}
		if line := printable(r.Message); utf8.RuneCountInString(line) > maxMessage+3 || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("the message is %q", line)
		}
		encoded, _ := json.Marshal(r)
		if again, err := parseReply(encoded); len(encoded) <= maxReply && (err != nil || again != r) {
			t.Errorf("%+v comes back as %+v, %v", r, again, err)
		}
	})
}

// FuzzPollURL wants a VM's name to stay one value, in a path and in a query.
func FuzzPollURL(f *testing.F) {
	mutate.Add(f, 200, "pool_0", "a b+c&d=e/f?g#h%2F{waitId}")
	f.Fuzz(func(t *testing.T, name []byte) {
		e := entry{ID: "id", Node: Node{VMName: string(name)}}
		u, err := url.Parse(e.pollURL("https://example.com/{vmName}.json?name={vmName}&wait={waitId}"))
		if err != nil {
			t.Fatal(err)
		}
		query := u.Query()
		if u.Path != "/"+string(name)+".json" || strings.Count(u.EscapedPath(), "/") != 1 || len(query) != 2 || query.Get("name") != string(name) || query.Get("wait") != "id" {
			t.Errorf("got %s", u)
		}
	})
}
