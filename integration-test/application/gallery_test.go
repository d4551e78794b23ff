//go:build integration

package application

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// hostLatency comes before each of the host's answers.
const hostLatency = 50 * time.Millisecond

// version is a published version of an application.
type version struct {
	metadata
	config string
}

// published returns a version with these settings as they are, and the commands and names of the example's template.
func published(t *testing.T, application, number, config string) version {
	t.Helper()
	example := bed.ExampleApplication(t, "Linux", application)
	return version{config: config, metadata: metadata{
		Name: application, Version: number, Config: "config",
		Install: example.Install, Update: example.Update, Remove: example.Remove,
		PackageFileName: example.Program, ConfigFileName: example.Settings,
		AfterReboot: example.AfterReboot,
	}}
}

// rendered returns the one file that the example publishes for these settings.
func (v *vm) rendered(s bed.Settings) string {
	v.T.Helper()
	dir := v.T.TempDir()
	bed.Must(v.T, os.WriteFile(dir+"/public", []byte(s.Public), 0o600))
	bed.Must(v.T, os.WriteFile(dir+"/protected", []byte(s.Protected), 0o600))
	config, err := exec.Command(v.host.binary, "render", dir+"/public", "--protected", dir+"/protected", "--format", "application").Output()
	bed.Must(v.T, err)
	return string(config)
}

// host is the part of Azure's host that gives a VM its applications.
type host struct {
	binary   string
	versions sync.Map // by the application's name
	// beforePackage, if it is set, can hold a download up.
	beforePackage func()
}

func (h *host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(hostLatency)
	stored, _ := h.versions.Load(r.PathValue("application"))
	v, found := stored.(version)
	switch part := r.PathValue("part"); {
	case found && part == "metadata":
		_ = json.NewEncoder(w).Encode(v.metadata)
	case found && part == "package":
		if h.beforePackage != nil {
			h.beforePackage()
		}
		http.ServeFile(w, r, h.binary)
	case found && part == "config":
		_, _ = w.Write([]byte(v.config))
	default:
		http.NotFound(w, r)
	}
}
