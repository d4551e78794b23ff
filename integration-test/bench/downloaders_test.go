//go:build integration

package bench

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

// A downloader returns the command that fetches urls into the working directory.
type downloader func(b *testing.B, authority, header string, urls []string) *exec.Cmd

func curl(authority, header string, args ...string) *exec.Cmd {
	common := []string{"--disable", "--no-progress-meter", "--fail", "--cacert", authority, "--header", header, "--remote-name-all"}
	return exec.Command("curl", append(common, args...)...)
}

// curlInTurn is one process, which keeps its connection from one file to the next.
func curlInTurn(_ *testing.B, authority, header string, urls []string) *exec.Cmd {
	return curl(authority, header, urls...)
}

func curlParallel(_ *testing.B, authority, header string, urls []string) *exec.Cmd {
	return curl(authority, header, append([]string{"--parallel", "--parallel-immediate"}, urls...)...)
}

// aria2 splits a file into ranges, which curl does not. It allows 16 connections at most.
func aria2(b *testing.B, authority, header string, urls []string) *exec.Cmd {
	program := filepath.Join(bed.Component(b, "aria2"), "bin", "aria2c")
	return exec.Command(program, append([]string{
		"--no-conf", "--console-log-level=error", "--file-allocation=none", "--ca-certificate=" + authority, "--header=" + header,
		"--max-connection-per-server=16", "--split=16", "--min-split-size=1M",
	}, urls...)...)
}

// compare times a downloader, which is handed its token, and neither hashes nor syncs.
func compare(s *store, samples int, download downloader) func(*testing.B) {
	return func(b *testing.B) {
		authority := authorityFile(b, s.authority)
		reader := sim.NewMetadata()
		header, urls := "Authorization: Bearer "+token(b, reader), s.grant(reader)
		measure(b, samples, func() time.Duration {
			dir := diskDir(b)
			defer freeRoom(b, dir)
			took := timed(b, dir, download(b, authority, header, urls))
			s.wantCopies(b, dir)
			return took
		})
	}
}

func authorityFile(b *testing.B, authority *sim.Authority) string {
	path := filepath.Join(b.TempDir(), "authority.pem")
	bed.Must(b, os.WriteFile(path, authority.PEM(), 0o644))
	return path
}

// timed returns how long a command takes in dir, with no proxy.
func timed(b *testing.B, dir string, command *exec.Cmd) time.Duration {
	command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
	flush(b, dir)
	start := time.Now()
	if said, err := command.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v: %s", command.Path, err, said)
	}
	return time.Since(start)
}

func token(b *testing.B, metadata *sim.Metadata) string {
	request := httptest.NewRequest(http.MethodGet, "/metadata/identity/oauth2/token?api-version=2018-02-01&resource="+audience, nil)
	request.Header.Set("Metadata", "true")
	answer := httptest.NewRecorder()
	metadata.ServeHTTP(answer, request)
	var body struct {
		Token string `json:"access_token"`
	}
	bed.Must(b, json.NewDecoder(answer.Body).Decode(&body))
	return body.Token
}
