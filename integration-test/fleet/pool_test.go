//go:build integration

package fleet

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/azurite"
	"github.com/afterboot/afterboot/internal/fleet"
)

// pool is one outputUri, which is reached through a front, and the laptop that reads it.
type pool struct {
	*front
	t      testing.TB
	store  *azurite.Server
	prefix string
	// write and list are SAS queries that allow nothing else.
	write, list string
	binary      string
	authority   string // a file
}

func newPool(t testing.TB, store *azurite.Server, binary string) *pool {
	p := &pool{
		front: newFront(t, store), t: t, store: store, prefix: "pool one/" + rand.Text() + "/", binary: binary,
		write: store.ContainerSAS(t, sas.ContainerPermissions{Write: true}), list: store.ContainerSAS(t, sas.ContainerPermissions{List: true}),
		authority: filepath.Join(t.TempDir(), "ca.pem"),
	}
	bed.Must(t, os.WriteFile(p.authority, store.Authority.PEM(), 0o644))
	return p
}

func (p *pool) url() string {
	return p.origin + strings.TrimPrefix(p.store.URL(), p.store.Origin) + "/" + p.prefix
}

// settings have the outputUri in their protected section. Without a query they use the machine's identity.
func (p *pool) settings(query, public string) bed.Settings {
	return bed.Settings{
		Public:    bed.StorageSettings(p.origin, p.store.Authority) + public,
		Protected: fmt.Sprintf("outputUri: %q\n", p.url()+query),
	}
}

// command is `afterboot fleet`, with no variable but that for the authority.
func (p *pool) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), p.binary, append([]string{"fleet", p.url() + p.list}, args...)...)
	cmd.Env = []string{"SSL_CERT_FILE=" + p.authority}
	return cmd
}

// want runs the command, and checks its exit code and what it says, in order.
func (p *pool) want(code int, args string, phrases ...string) {
	p.t.Helper()
	cmd := p.command(strings.Fields(args)...)
	said, _ := cmd.CombinedOutput()
	rest := string(said)
	for _, phrase := range phrases {
		var found bool
		if _, rest, found = strings.Cut(rest, phrase); !found {
			p.t.Fatalf("fleet %s: want %q in its place in:\n%s", args, phrase, said)
		}
	}
	if cmd.ProcessState.ExitCode() != code || bytes.Contains(said, []byte("sig=")) {
		p.t.Fatalf("fleet %s: want exit code %d and no SAS, got %s:\n%s", args, code, cmd.ProcessState, said)
	}
}

// await waits for exactly these groups, each like "v1 default failed a CommandFailed".
func (p *pool) await(want ...string) (view fleet.View) {
	p.t.Helper()
	slices.Sort(want)
	bed.Eventually(p.t, func() error {
		view = fleet.View{}
		said, err := p.command("--json").Output()
		if json.Unmarshal(said, &view) != nil {
			return fmt.Errorf("%w: %s", err, said)
		}
		var got []string
		for _, g := range view.Groups {
			words := fmt.Sprint(g.List, " ", g.Outcome, " ", g.Step, " ", g.CodeName)
			got = append(got, slices.Repeat([]string{g.Label + " " + strings.Join(strings.Fields(words), " ")}, g.Count)...)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the groups are %q, want %q", got, want)
		}
		return nil
	})
	return view
}

// everything returns all names, content and metadata under the outputUri, with the metadata's escapes undone.
func (p *pool) everything() string {
	all := []string{fmt.Sprint(p.store.Blobs(p.t, p.prefix))}
	for _, metadata := range p.store.Metadata(p.t, p.prefix) {
		for _, value := range metadata {
			plain, err := url.QueryUnescape(value)
			bed.Must(p.t, err)
			all = append(all, plain)
		}
	}
	return strings.Join(all, "\n")
}
