package web_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/azure/goalstate"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/registry"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/internal/step/wait"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

const (
	storageHost  = "acct.blob.core.windows.net"
	vaultHost    = "kv.vault.azure.net"
	registryHost = "acct.azurecr.io"
	otherHost    = "files.test"
)

var (
	small = []byte("a file that is fetched in one request")
	large = bytes.Repeat([]byte("ranges.."), 4<<20/8)
	image = trust.Image{Host: registryHost, Repository: "app", Tag: "1"}
)

func digestOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// caller is a part of Afterboot that makes requests.
type caller struct {
	// exposed is a part of the path of the requests that meet the fault.
	exposed      string
	onlyRanges   bool
	isOfPlatform bool
	// prepare returns a call that goes on until it succeeds, or fails for good.
	prepare func(*machine) func() error
}

func (c caller) isExposed(r *http.Request) bool {
	return strings.Contains(r.URL.Path, c.exposed) && (!c.onlyRanges || r.Header.Get("X-Ms-Range") != "")
}

var callers = map[string]caller{
	"download":   {prepare: downloading(settings.File{URI: "https://" + storageHost + "/c/small"}, small)},
	"by-SAS":     {prepare: downloading(settings.File{URI: "https://" + storageHost + "/c/small?sig=s"}, small)},
	"not-a-blob": {prepare: downloading(settings.File{URI: "https://" + otherHost + "/small", SHA256: digestOf(small)}, small)},
	"ranges":     {onlyRanges: true, prepare: downloading(settings.File{URI: "https://" + storageHost + "/c/large", SHA256: digestOf(large)}, large)},
	"upload": {prepare: trying(func(ctx context.Context, m *machine) error {
		return m.fetcher.PutText(ctx, must(url.Parse("https://"+storageHost+"/c/a.log")), strings.NewReader("log"))
	})},
	"turns-read": {prepare: trying(func(ctx context.Context, m *machine) error {
		_, err := m.fetcher.SharedBlob("https://"+storageHost+"/c/small", nil, nil).Read(ctx, 1<<10)
		return err
	})},
	"turns-write": {prepare: trying(func(ctx context.Context, m *machine) error {
		return m.fetcher.SharedBlob("https://"+storageHost+"/c/small", nil, nil).Replace(ctx, `"1"`, small)
	})},
	"poll":     {prepare: waiting(settings.Wait{Poll: "https://" + storageHost + "/answers/{waitId}"})},
	"notify":   {prepare: waiting(settings.Wait{Notify: "https://" + otherHost + "/notify"})},
	"manifest": {exposed: "/manifests/", prepare: trying(listFiles)},
	"exchange": {exposed: "/oauth2/exchange", prepare: trying(listFiles)},
	"login":    {exposed: "/oauth2/token", prepare: trying(listFiles)},
	"layer": {exposed: "/blobs/", prepare: func(m *machine) func() error {
		layers := []fetch.Layer{{SHA256: digestOf(small), Size: int64(len(small))}}
		return func() error { return m.fetcher.EnsureLayers(m.ctx, image, layers, m.dir, m.hear) }
	}},
	"vault": {prepare: func(m *machine) func() error {
		return func() error {
			_, err := m.secrets.Value(m.ctx, "KEY", m.hear)
			return err
		}
	}},
	"identity": {isOfPlatform: true, prepare: trying(func(ctx context.Context, m *machine) error {
		_, err := m.metadata.Identity(nil).Token(ctx, identity.StorageAudience)
		return err
	})},
	"instance": {isOfPlatform: true, prepare: trying(func(ctx context.Context, m *machine) error {
		_, err := m.metadata.Describe(ctx)
		return err
	})},
	"goal-state": {isOfPlatform: true, exposed: "/machine/", prepare: readingGoalState},
	"kubernetes": {prepare: tellingNode},
}

// serveAnything is every service, in good health.
func serveAnything(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	files := map[string][]byte{"small": small, "large": large, "sha256:" + digestOf(small): small}
	documents := map[string]string{
		"exchange": `{"refresh_token": "refresh"}`,
		"token":    `{"access_token": "access", "expires_in": "3600"}`,
		"instance": `{"compute": {"vmId": "vm"}}`,
		"key":      `{"value": "secret"}`,
		"1":        `{"mediaType": "application/vnd.oci.image.manifest.v1+json"}`,
		"events":   `{}`,
		"machine": "<GoalState><Container><ContainerId>c</ContainerId><RoleInstanceList><RoleInstance><Configuration>" +
			"<ConfigName>n</ConfigName></Configuration></RoleInstance></RoleInstanceList></Container></GoalState>",
	}
	switch {
	case r.Host == registryHost && strings.HasPrefix(r.URL.Path, "/v2/") && r.Header.Get("Authorization") == "":
		w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+registryHost+`/oauth2/token"`)
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodPut:
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "stored")
	case name == "notify", strings.HasPrefix(r.URL.Path, "/answers/"):
		fmt.Fprintf(w, `{"result": "success", "waitId": %q}`, cmp.Or(r.Header.Get("Webhook-Id"), name))
	case files[name] != nil:
		r.Header.Set("Range", cmp.Or(r.Header.Get("X-Ms-Range"), r.Header.Get("Range")))
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(files[name]))
	case documents[name] != "":
		fmt.Fprint(w, documents[name])
	default:
		http.NotFound(w, r)
	}
}

// machine is Afterboot's clients, put together as for one set of settings.
type machine struct {
	*network
	ctx      context.Context
	dir      string
	env      map[string]string
	outside  *web.Client
	metadata *identity.Service
	fetcher  *fetch.Fetcher
	registry *registry.Client
	secrets  *vault.Secrets
}

func newMachine(t *testing.T, n *network) *machine {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // for a caller that keeps to its old connection
	t.Cleanup(cancel)
	platform := "http://" + thisMachine + ":" + n.port
	m := &machine{network: n, ctx: ctx, dir: t.TempDir(), env: map[string]string{
		"HTTPS_PROXY": n.proxy, "HTTP_PROXY": n.proxy,
		"AFTERBOOT_METADATA_ENDPOINT": platform, "AFTERBOOT_WIRESERVER_ENDPOINT": platform, "AFTERBOOT_HOSTPLUGIN_ENDPOINT": platform,
	}}
	if !n.caller.isOfPlatform {
		healthy := httptest.NewServer(http.HandlerFunc(serveAnything))
		t.Cleanup(healthy.Close)
		m.env["AFTERBOOT_METADATA_ENDPOINT"] = healthy.URL
	}
	s := &settings.Settings{
		Steps: []settings.Step{{Name: "a", Run: "true"}}, ManagedIdentity: &settings.Identity{},
		Secrets: map[string]settings.Secret{"KEY": {KeyVault: "https://" + vaultHost + "/secrets/key"}},
	}
	m.outside, m.metadata = web.Outside(s, m.getenv, n.systemAuthorities), identity.NewService(m.getenv)
	m.outside.Dial = n.dial
	t.Cleanup(m.outside.Close)
	if n.fault.isSilence {
		for _, client := range []*web.Client{m.outside, m.metadata.Web} {
			client.HeaderTimeout, client.StallTimeout = patience, patience
		}
	}
	m.registry = registry.New(registry.Config{Settings: s, Web: m.outside, Metadata: m.metadata})
	m.secrets = vault.New(vault.Config{Settings: s, Web: m.outside, Metadata: m.metadata})
	m.fetcher = fetch.New(fetch.Config{
		Machine: native.Machine(nil), Settings: s, CacheDir: m.dir, Registry: m.registry, Web: m.outside, Metadata: m.metadata,
	})
	return m
}

func (m *machine) getenv(name string) string { return m.env[name] }

func (m *machine) hear(p fetch.Progress) {
	if p.Obstacle != nil {
		m.heal()
	}
}

// bounded shortens the try of a caller whose timeout is for a whole try.
func (m *machine) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if m.fault.isSilence {
		return context.WithTimeout(ctx, patience)
	}
	return context.WithCancel(ctx)
}

// trying is for a caller that makes one try, and leaves the retries to its own caller.
func trying(try func(context.Context, *machine) error) func(*machine) func() error {
	return func(m *machine) func() error {
		return func() error {
			return fetch.Persist(m.ctx, retry.Loop{}, "it", m.hear, func() error { return try(m.ctx, m) })
		}
	}
}

func downloading(file settings.File, content []byte) func(*machine) func() error {
	return func(m *machine) func() error {
		return func() error { return m.fetcher.Ensure(m.ctx, file, digestOf(content), m.hear) }
	}
}

func listFiles(ctx context.Context, m *machine) error {
	_, err := m.registry.Files(ctx, image)
	return err
}

func waiting(how settings.Wait) func(*machine) func() error {
	return func(m *machine) func() error {
		var mu sync.Mutex
		book := wait.Book{Store: must(store.Create(store.Home{StateDir: m.dir, RunDir: m.dir}.Place(listname.Default), "vm")), Lock: func(locked func() error) error {
			mu.Lock()
			defer mu.Unlock()
			return locked()
		}}
		action := wait.Action{
			Book: book, Step: settings.Step{Name: "gate", Wait: &how},
			Secrets: m.secrets, Fetcher: m.fetcher, Web: m.outside, Metadata: m.metadata,
		}
		tell := func(_ string, obstacle *failure.Error) { m.hear(fetch.Progress{Obstacle: obstacle}) }
		return func() error {
			return action.Run(m.ctx, step.Attempt{Request: 1, Serial: 1, Describe: tell, Stdout: io.Discard})
		}
	}
}

func readingGoalState(m *machine) func() error {
	client := goalstate.New("extension", m.getenv)
	return trying(func(ctx context.Context, m *machine) error {
		ctx, cancel := m.bounded(ctx)
		defer cancel()
		_, err := client.Fetch(ctx)
		for isUnconnected(err) && !m.fault.refusesConnections && ctx.Err() == nil { // its limit to connect is too short for a busy machine
			_, err = client.Fetch(ctx)
		}
		if _, read := errors.AsType[*goalstate.Declined](err); read { // it has no extensions
			return nil
		}
		return err
	})(m)
}

func isUnconnected(err error) bool {
	obstacle, ok := errors.AsType[*retry.Obstacle](err)
	return ok && obstacle.Unconnected
}

type noKubelet struct{}

func (noKubelet) KubeletCommand() []string     { return nil }
func (noKubelet) Kubeconfigs() []string        { return nil }
func (noKubelet) CheckKubeconfig(string) error { return nil }

func tellingNode(m *machine) func() error {
	kubeconfig := filepath.Join(m.dir, "kubeconfig")
	check(os.WriteFile(kubeconfig, fmt.Appendf(nil, `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  users: [{name: u, user: {token: t}}], clusters: [{name: c, cluster: {server: "https://%s:%s", certificate-authority-data: %s}}]}`,
		thisMachine, m.port, base64.StdEncoding.EncodeToString(m.authority.PEM())), 0o600))
	node := kube.New(kube.Config{
		Settings: settings.Kubernetes{Kubeconfig: kubeconfig, NodeName: "node"}, Kubelet: noKubelet{}, Path: filepath.Clean, Getenv: m.getenv,
	})
	return trying(func(ctx context.Context, m *machine) error {
		ctx, cancel := m.bounded(ctx)
		defer cancel()
		return node.Tell(ctx, kube.Progress{Reason: "News"})
	})(m)
}
