//go:build integration

// Package wireserver stands in for the two services through which Azure talks to a VM: the
// WireServer, which has the goal state, and the HostGAPlugin, which has vmSettings and takes the status.
package wireserver

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

// The agent knows these by heart, so each server takes a loopback address of its own.
const (
	wirePort   = "80"
	pluginPort = "32526"
)

// A tick is 100 ns, counted from the year 1.
const (
	ticksPerSecond = 10_000_000
	firstTicks     = 639_000_000_000_000_000
)

// addresses counts those given out. None is reused, since a server may not be listening yet.
var addresses atomic.Uint32

// firstTenant is shared by all servers, since a key is slow to make.
var firstTenant = sync.OnceValues(sim.NewTenant)

// Neighbour is the name of another publisher's extension.
const Neighbour = "Contoso.Extensions.Neighbour"

// State is what the platform wants of the extension.
type State string

// The values of State.
const (
	Enabled State = "enabled"
	Removed State = "uninstall"
)

// Goal is the extension's part of a goal state.
type Goal struct {
	State    State
	Version  string
	Package  string // the path of that version's zip
	Sequence int
	Settings []byte // as in N.settings

	OnHold    bool
	DependsOn bool   // on Neighbour
	Neighbour []byte // its settings, if the VM has that extension too
}

// publication is a goal as one channel has it.
type publication struct {
	Goal
	Ticks  int64
	Source string
}

// Server is the platform as one VM sees it.
type Server struct {
	// Address is the loopback address that takes the place of the platform's.
	Address string
	// Tenant is the certificate that the server hands out, and to which settings are sealed.
	Tenant *sim.Tenant

	t testing.TB

	mu            sync.Mutex
	pfx           []byte
	incarnation   int
	ticks         int64
	config        publication // in ExtensionsConfig
	vmSettings    publication
	pluginVersion string
	packages      map[string]string // by version
	uploads       [][]byte
	faults        map[Resource]Fault
	requests      []Request
}

// Start serves, until the test ends, a goal state without extensions.
func Start(t testing.TB) *Server {
	t.Helper()
	s := New(t)
	s.Listen()
	return s
}

// New returns a server whose ports are closed until Listen.
func New(t testing.TB) *Server {
	t.Helper()
	n := addresses.Add(1)
	s := &Server{
		Address: fmt.Sprintf("127.1.%d.%d", n/250, n%250+1),
		t:       t, incarnation: 1, ticks: firstTicks, packages: map[string]string{}, faults: map[Resource]Fault{},
	}
	s.config = s.publish(Goal{}, "Fabric")
	s.vmSettings = s.config
	tenant, err := firstTenant()
	bed.Must(t, err)
	s.Rotate(tenant)
	return s
}

// Listen opens the ports until the test ends.
func (s *Server) Listen() {
	s.t.Helper()
	s.serve(pluginPort, s.pluginRoutes())
	s.serve(wirePort, s.wireRoutes())
}

func (s *Server) serve(port string, routes http.Handler) {
	s.t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(s.Address, port))
	bed.Must(s.t, err)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.refuse(w, r) {
			routes.ServeHTTP(w, r)
		}
	})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	s.t.Cleanup(server.Close) // which waits for the requests in flight
}

// Environ points Afterboot at this server.
func (s *Server) Environ() []string {
	return []string{
		"AFTERBOOT_WIRESERVER_ENDPOINT=http://" + s.Address,
		"AFTERBOOT_HOSTPLUGIN_ENDPOINT=http://" + net.JoinHostPort(s.Address, pluginPort),
	}
}

// Set publishes a new goal state through Fabric, which both channels then have.
func (s *Server) Set(goal Goal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incarnation++
	s.config = s.publish(goal, "Fabric")
	s.vmSettings = s.config
}

// SetStale has the HostGAPlugin alone answer with a goal from Fabric, and with the later date.
func (s *Server) SetStale(goal Goal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.vmSettings = s.publish(goal, "Fabric")
}

// SetFastTrack publishes a goal state that only the HostGAPlugin has. Debian's agent is too old to
// take it, so Set must follow before the agent starts.
func (s *Server) SetFastTrack(goal Goal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.vmSettings = s.publish(goal, "FastTrack")
}

func (s *Server) publish(goal Goal, source string) publication {
	if goal.State != "" {
		s.packages[goal.Version] = goal.Package
	}
	s.ticks += ticksPerSecond
	return publication{Goal: goal, Ticks: s.ticks, Source: source}
}

// fail blames the test for a request that the server cannot answer.
func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	s.t.Errorf("cannot answer %s %s: %v", r.Method, r.URL, err)
	w.WriteHeader(http.StatusBadRequest)
}
