//go:build integration

package steps

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

var awkwardSecrets = map[string]string{
	"plain":       "Zq7Kw2Xv9Jm4Rb",
	"short":       "Zq7!w",
	"url":         "Zq/7+K w&2=X?v#9:J@m",
	"percent":     "Zq%41K%w%2Fv~9*(J)",
	"quotes":      `Z'q"7K'w"2Xv'9`,
	"backslashes": `Zq\n7\\Kw\u0041\`,
	"shell":       "Z$q`7`K;w|2!X*{v}",
	"markup":      "Z<q>7&K</w>2&amp;X",
	"accents":     "Zqü7Kßw2é€Xv9",
	"emoji":       "Zq🔑7K𝄞w2密Xv",
	"lines":       "Zq7\tKw2Tn\nXv9 Jm\r\n4Rb",
	"alphabet":    "Zq?>>~~~???>7K>?~w",
	"key":         "Zq7Kw2Xv9Jm4Rb+Tn8/Yc3Hd6Lf1Gp5Sx0VaEu/Wi7Oj2Bk9Mz4Nq+Cr8Dt3Fy6Ah1Ie5Ul0PoKs7Jg2Qw9Xm4Zb==",
}

// carelessCommands each print $S in their own way. $URL is a server that answers with what it was sent.
var carelessCommands = map[string]string{
	"env":             `env | grep -A2 ^S=; export -p | grep -A2 ' S='`,
	"set-x":           `set -x; : "$S"; [[ x == "$S" ]] || LC_ALL=C printf '%q\n' "$S"`,
	"set-x-sh":        `sh -xc ': "$S"; export -p | grep -A2 " S="'`,
	"curl-user":       `curl -sv -u "deploy:$S" "$URL"`,
	"curl-users":      `for user in a ab; do curl -s -u "$user:$S" "$URL"; done`,
	"curl-header":     `curl -sv -H "X-Token: $(printf %s "$S" | base64 -w0)" -H "X-Line: ${S%%$'\n'*}" "$URL"`,
	"curl-form":       `curl -s --data-urlencode "password=$S" "$URL"`,
	"curl-query":      `curl -sv -G --data-urlencode "password=$S" "$URL"`,
	"curl-trace":      `for n in 48 49 50 51; do curl -so /dev/null --trace-ascii - --data-urlencode "$(printf %0${n}d 0)=$S" "$URL" | sed -n '/Send data/,/^[<=*]/p'; done`,
	"base64":          `echo "$S" | base64; printf %s "$S" | base64`,
	"base64-wrapped":  `for n in 52 53 54; do printf "%${n}s%s." '' "$S" | base64; done`,
	"base64-unquoted": `for n in 52 53 54; do echo $(printf "%${n}s%s." '' "$S" | base64); done`,
	"base64-url":      `for n in 0 1 2; do printf "%${n}s%s" '' "$S" | basenc --base64url | tr -d =; done`,
	"openssl":         `for n in 43 44 45; do printf "%${n}s%s." '' "$S" | openssl base64; done`,
	"jq":              `jq -n '{password: env.S}'; jq -an env.S`,
	"jq-nested":       `jq -an '{password: env.S} | tojson | tojson'`,
	"jq-uri":          `jq -rn 'env.S | @uri, (@uri | @uri), (tojson | @uri), (@base64 | @uri)'`,
	"jq-formats":      `jq -rn 'env.S | @html, @sh, ([.] | @csv, @tsv)'`,
	"jq-base64":       `jq -rn '{password: env.S} | @base64'`,
	"jq-uri-base64":   `jq -rn 'env.S | @uri | @base64'`,
	"python-url":      python(`urllib.parse.quote(s), urllib.parse.quote_plus(s), urllib.parse.quote(s, safe="&=+@")`),
	"python-json":     python(`json.dumps(s), json.dumps(json.dumps(s))`),
	"python-repr":     python(`repr(s), ascii(s), s.encode(), [repr(s)], shlex.quote(s), html.escape(s)`),
	"python-base64":   python(`base64.urlsafe_b64encode(b"u:" + s.encode()), base64.encodebytes(b" " * 53 + s.encode())`),
	"python-hex":      python(`s.encode().hex()`),
	"node-url":        node(`encodeURIComponent(s), encodeURI(s), new URLSearchParams({s}).toString()`),
	"node-json":       node(`JSON.stringify({s}), {s}`),
	"node-base64":     node(`btoa(unescape(encodeURIComponent("u:" + s))), Buffer.from("user" + s).toString("base64url")`),
}

func python(values string) string {
	return `python3 -Ic 'import base64, html, json, os, shlex, urllib.parse; s: str = os.environ["S"]; print(` + values + `)'`
}

func node(values string) string {
	return `node -e 'const s = process.env.S; console.log(` + values + `)'`
}

// realTools returns a PATH with the programs that carelessCommands use.
func realTools(t *testing.T) string {
	dirs := []string{filepath.Join(bed.Component(t, "jq"), "bin")}
	for _, ask := range [][]string{{"python3", "-c", "import sys; print(sys.executable)"}, {"node", "-p", "process.execPath"}} {
		program, err := exec.Command(ask[0], ask[1:]...).Output()
		if err != nil {
			bed.Unavailable(t, ask[0]+" does not run: "+err.Error())
		}
		dirs = append(dirs, filepath.Dir(string(program)))
	}
	return strings.Join(append(dirs, "/usr/bin", "/bin"), ":")
}

func newEchoServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_ = json.NewEncoder(w).Encode([]string{r.RequestURI, r.Header.Get("Authorization"), string(body)})
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// logReceiver stands in for the container that outputUri names.
type logReceiver struct{ blobs sync.Map }

func (l *logReceiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(5 * time.Millisecond)
	body, _ := io.ReadAll(r.Body)
	l.blobs.Store(path.Base(r.URL.Path), string(body))
	w.WriteHeader(http.StatusCreated)
}

// agentsLogs returns the events, and the logs that the agent's collector takes.
func agentsLogs(v bed.VM) map[string]string {
	texts := map[string]string{}
	for _, name := range bed.FilesUnder(v.T, v.Agent.LogDir()) {
		if text, err := os.ReadFile(filepath.Join(v.Agent.LogDir(), name)); err == nil {
			texts[name] = string(text)
		}
	}
	return texts
}

func TestNoSecretCanBeRecoveredFromWhatRealToolsPrint(t *testing.T) {
	t.Parallel()
	prelude := fmt.Sprintf("export PATH=%q URL=%q no_proxy='*' LANG=C.UTF-8; exec 2>&1\n", realTools(t), newEchoServer(t))
	commands := slices.Sorted(maps.Keys(carelessCommands))
	for name, secret := range awkwardSecrets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			var uploads logReceiver
			origin, authority := bed.ServeHTTPS(t, &uploads)
			// Each step keeps what it printed, which shows that the secret was there to be found. It fails to get the longer tail.
			steps := []string{"steps:"}
			for i, command := range commands {
				script := fmt.Sprintf("%s(%s) 2>&1 | tee %q; exit 9", prelude, carelessCommands[command], v.ProbeFile(command))
				steps = append(steps, fmt.Sprintf("- {name: %s, secrets: S, continueOnError: %t, run: %q}", command, i < len(commands)-1, script))
			}
			s := v.Deploy(bed.Settings{
				Public:    bed.StorageSettings(origin, authority) + strings.Join(steps, "\n"),
				Protected: fmt.Sprintf("secrets: {S: %q}\noutputUri: %s/logs%s", secret, origin, bed.NewCanaries().SASQuery()),
			})
			if s.Code != int(failure.CommandFailed) || len(s.Substatus) != len(commands) {
				t.Fatalf("not every step ran: %s", bed.ShowStatus(s))
			}

			for i, command := range commands {
				if raw := bed.ReadText(t, v.ProbeFile(command)); !recoverable(secret, raw) {
					t.Errorf("%s: the secret is not found even before redaction: %s", command, raw)
				}
				upload, _ := uploads.blobs.Load(command + ".log")
				uploaded, _ := upload.(string)
				for place, text := range map[string]string{"status": s.Substatus[i].Message, "log": v.StepLog(command + ".log"), "upload": uploaded} {
					if text == "" {
						t.Errorf("%s: the %s is empty", command, place)
					} else if recoverable(secret, text) {
						t.Errorf("%s leaks into the %s: %s", command, place, text)
						break
					}
				}
			}
			others := agentsLogs(v)
			others["the status's message"] = s.Message
			if !slices.ContainsFunc(slices.Collect(maps.Keys(others)), func(name string) bool { return strings.HasPrefix(name, "events/") }) {
				t.Error("there is no event to look at")
			}
			for place, text := range others {
				if recoverable(secret, text) {
					t.Errorf("the secret is in %s: %s", place, text)
				}
			}
		})
	}
}

func TestNoRowOfCurlsHexDumpIsShown(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	script := fmt.Sprintf(`curl -so /dev/null --noproxy '*' --trace - -u "deploy:$S" -d "$S" %q | tee %q`, newEchoServer(t), v.ProbeFile("raw"))
	s := v.Deploy(bed.Settings{
		Public:    fmt.Sprintf("steps: [{name: a, secrets: S, run: %q}]", script),
		Protected: "secrets: {S: " + awkwardSecrets["plain"] + "}",
	})
	bed.WantSuccess(t, s)
	rows := regexp.MustCompile(`(?m)^([0-9a-f]{4}: ).*$`)
	raw := bed.ReadText(t, v.ProbeFile("raw"))
	if !strings.Contains(raw, fmt.Sprintf("% x", awkwardSecrets["plain"])) {
		t.Fatalf("the secret is not in the dump: %s", raw)
	}
	if got, want := v.StepLog("a.log"), rows.ReplaceAllString(raw, "$1[redacted]"); got != want {
		t.Errorf("the log is\n%s\nwant\n%s", got, want)
	}
}

func TestCredentialsInAProtectedScriptAreHidden(t *testing.T) {
	t.Parallel()
	const script = `set -x
DB_PASS='wombat lagoon'
true --user deploy --token=quokka Zq7Kw2Xv9Jm4 python3-pip /opt/App2024/bin
true --password Xk3&ab12cd34ef
exit 1`
	step := fmt.Sprintf("[{name: a, run: %q}]", script)
	for name, protected := range map[string]func(bed.BlobStore) string{
		"commandToExecute": func(bed.BlobStore) string { return fmt.Sprintf("commandToExecute: %q", script) },
		"script":           func(bed.BlobStore) string { return "script: " + base64.StdEncoding.EncodeToString([]byte(script)) },
		"run":              func(bed.BlobStore) string { return "steps: " + step },
		"check":            func(bed.BlobStore) string { return fmt.Sprintf("steps: [{name: a, run: 'true', check: %q}]", script) },
		"verify":           func(bed.BlobStore) string { return fmt.Sprintf("steps: [{name: a, run: 'true', verify: %q}]", script) },
		"stepsFrom": func(store bed.BlobStore) string {
			return "stepsFrom: " + store.PutJob(step) + bed.NewCanaries().SASQuery()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			store := bed.NewBlobStore(t, nil)
			shown := bed.ShowStatus(v.Deploy(bed.Settings{Public: store.Settings, Protected: protected(store)}))
			if !bed.ContainsAll(shown, "--user deploy", "python3-pip /opt/App2024/bin", "not found") {
				t.Errorf("the ordinary words are missing: %s", shown)
			}
			for _, secret := range []string{"wombat", "lagoon", "quokka", "Zq7Kw2Xv9Jm4", "Xk3", "ab12cd34ef"} {
				if strings.Contains(shown, secret) {
					t.Errorf("%s is in %s", secret, shown)
				}
			}
		})
	}
}

func TestAfterbootsOwnWordsAreNotRedacted(t *testing.T) {
	t.Parallel()
	const secrets = `secrets: {DEBUG: "1", WORD: the, LONGER: extension, STEP: install-app, PIN: k7z}`
	t.Run("of a script's failure", func(t *testing.T) {
		t.Parallel()
		v := bed.NewVM(t)
		s := v.Deploy(bed.Settings{Protected: secrets, Public: `steps: [{name: install-app, run: 'echo the k7z; exit 1'}]`})
		bed.WantFailure(t, s, failure.CommandFailed, "the script exited with status 1", "`afterboot logs install-app`", "deploy again")
		if !strings.HasSuffix(s.Message, "\n[redacted] [redacted]") {
			t.Errorf("the script's own words are not redacted: %s", s.Message)
		}
	})
	t.Run("around a wait's message", func(t *testing.T) {
		t.Parallel()
		v := bed.NewVM(t)
		v.Send(bed.Settings{Protected: secrets, Public: `steps: [{name: install-app, wait: {}}]`})
		v.Await(bed.WaitingFor("afterboot signal install-app"))
		signal := v.Machine.Command(t.Context(), v.Machine.Path("usr/local/bin/afterboot"), "signal", "install-app", "--fail", "wrong k7z")
		bed.Must(t, signal.Run())
		s := v.Finish()
		bed.WantFailure(t, s, failure.Rejected, "the answer, by `afterboot signal`, was failure: wrong [redacted]", "`afterboot rerun install-app`")
		if log := v.StepLog("install-app.log"); strings.Count(log, "[redacted]") != 1 {
			t.Errorf("want only the message redacted in %q", log)
		}
	})
	t.Run("around a server's answer, while it is retried and at the deadline", func(t *testing.T) {
		t.Parallel()
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
				fmt.Fprint(connection, "k7z\r\n")
				connection.Close()
			}
		}))
		defer server.Close()
		v := bed.NewVM(t)
		v.Send(bed.Settings{Protected: secrets, Public: fmt.Sprintf("deadline: 4s\ntrustedSources: [%[1]s/]\nsteps: [{name: a, run: 'true', files: %[1]s/job.sh}]", server.URL)})
		phrases := []string{"cannot download " + server.URL, `response "[redacted]"`, "Check the VM's DNS"}
		v.Await(bed.WaitingFor(phrases...))
		bed.WantFailure(t, v.Finish(), failure.DownloadFailed, phrases...)
	})
	t.Run("around a system's error", func(t *testing.T) {
		t.Parallel()
		v := bed.NewVM(t)
		s := v.Deploy(bed.Settings{Protected: secrets, Public: `steps: [{name: a, run: "#!/no/k7z\n"}]`})
		bed.WantFailure(t, s, failure.CannotStart, "/no/[redacted]", "Check that the interpreter")
	})
}
