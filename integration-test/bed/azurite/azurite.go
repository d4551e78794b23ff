//go:build integration

// Package azurite runs Microsoft's blob storage emulator over HTTPS, with one private container.
// It checks shared keys and SAS signatures. Of a token it checks the form, audience and dates,
// but neither the signature nor any role.
package azurite

import (
	"bufio"
	"crypto/rand"
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/https"
	"github.com/afterboot/afterboot/internal/sim"
)

// Account is the name of the storage account.
const Account = "afterboottest"

var announcement = regexp.MustCompile(`listens on (https://\S+)`)

// Server is a running Azurite.
type Server struct {
	Origin    string // for storageEndpoints
	Key       string // the account's key
	Authority *sim.Authority
	Client    *http.Client // trusts Authority

	container *container.Client
}

// Start runs Azurite until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	program := filepath.Join(bed.Component(t, "azurite"), "node_modules/.bin/azurite-blob")
	authority, err := sim.NewAuthority()
	bed.Must(t, err)
	s := &Server{
		Key:       NewKey(),
		Authority: authority,
		Client:    &http.Client{Transport: &http.Transport{TLSClientConfig: https.Trusting(authority)}},
	}
	s.launch(t, program)

	credential, err := container.NewSharedKeyCredential(Account, s.Key)
	bed.Must(t, err)
	s.container, err = container.NewClientWithSharedKeyCredential(s.Origin+"/"+Account+"/scripts", credential,
		&container.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: s.Client}})
	bed.Must(t, err)
	_, err = s.container.Create(t.Context(), nil)
	bed.Must(t, err)
	return s
}

// NewKey makes up an account key.
func NewKey() string { return base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())) }

func (s *Server) launch(t testing.TB, program string) {
	dir := t.TempDir()
	certificate, key, err := https.IssuePEM(s.Authority, "127.0.0.1")
	bed.Must(t, err)
	bed.Must(t, os.WriteFile(filepath.Join(dir, "server.crt"), certificate, 0o600))
	bed.Must(t, os.WriteFile(filepath.Join(dir, "server.key"), key, 0o600))

	cmd := exec.CommandContext(t.Context(), program, "--blobHost", "127.0.0.1", "--blobPort", "0",
		"--cert", "server.crt", "--key", "server.key", "--oauth", "basic",
		"--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent")
	cmd.Dir = dir
	// A pipe of its own: Node would make ours non-blocking, which cuts long test output short.
	cmd.Stderr = io.MultiWriter(os.Stderr)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "AZURITE_ACCOUNTS=" + Account + ":" + s.Key}
	output, err := cmd.StdoutPipe()
	bed.Must(t, err)
	bed.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it

	for lines := bufio.NewScanner(output); lines.Scan(); {
		if match := announcement.FindStringSubmatch(lines.Text()); match != nil {
			s.Origin = match[1]
			return
		}
	}
	t.Fatal("Azurite ended before it listened")
}

// Put writes a blob and returns its URL.
func (s *Server) Put(t testing.TB, name, content string) string {
	t.Helper()
	_, err := s.container.NewBlockBlobClient(name).Upload(t.Context(), streaming.NopCloser(strings.NewReader(content)), nil)
	bed.Must(t, err)
	return s.container.URL() + "/" + name
}

// SAS returns a query that lets its bearer read one blob for a while.
func (s *Server) SAS(t testing.TB, name string, lifetime time.Duration) string {
	t.Helper()
	signed, err := s.container.NewBlobClient(name).GetSASURL(sas.BlobPermissions{Read: true}, time.Now().Add(lifetime), nil)
	bed.Must(t, err)
	_, query, _ := strings.Cut(signed, "?")
	return "?" + query
}
