// Package job turns one request's settings into steps, and gives those steps what they share:
// the network, the downloads, the secrets and the logs. It is the one place that knows the kinds of step.
package job

import (
	"context"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/node"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/registry"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/internal/step/command"
	"github.com/afterboot/afterboot/internal/step/packages"
	"github.com/afterboot/afterboot/internal/step/pull"
	"github.com/afterboot/afterboot/internal/step/wait"
	"github.com/afterboot/afterboot/internal/step/write"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// Config is what a Job works with.
type Config struct {
	Machine  host.Machine
	Place    store.Place
	Settings *settings.Settings
	Env      host.Env
	// Store is nil for a job that only looks: it stores nothing, and tries each request to a server once.
	Store *store.Store
}

// Job is one request's settings at work. The caller must close it.
type Job struct {
	Config
	vm, boot string
	web      *web.Client
	metadata *identity.Service
	fetcher  *fetch.Fetcher
	registry *registry.Client
	images   pull.Store
	vault    *vault.Secrets

	redactor      atomic.Pointer[redact.Redactor] // the status reads it at any time
	recalled      bool                            // see Recall
	instanceFacts fact.Values                     // once they have been read
	passed        passedSteps
	warnings      []string // from List

	predecessorJobs atomic.Pointer[[]*Job] // the status reads their secrets at any time
	predecessorID   int                    // if this job is a predecessor's
}

// New returns a job that has asked no server for anything yet.
func New(config Config) *Job {
	m, s, looks := config.Machine, config.Settings, config.Store == nil
	if s.Proxy == "" {
		s = new(*s) // the caller's settings stay as they were written
		var direct string
		s.Proxy, direct = m.AgentProxy(config.Env)
		config.Settings, config.Env = s, config.Env.WithDirect(direct)
	}
	j := &Job{Config: config, images: pull.Store{Dir: config.Place.Images(), ReadOnly: looks}}
	j.vm, _ = m.VMID() // read once already, to open the state
	j.web = web.Outside(s, config.Env.Get, m.Authorities)
	j.metadata = identity.NewService(config.Env.Get)
	j.vault = vault.New(vault.Config{Settings: s, Once: looks, Web: j.web, Metadata: j.metadata})
	j.registry = registry.New(registry.Config{Settings: s, Once: looks, Web: j.web, Metadata: j.metadata})
	j.boot, _ = m.BootID() // without it the cache is only slower
	j.fetcher = fetch.New(fetch.Config{
		Machine: m, Settings: s, CacheDir: config.Place.Cache(), Boot: j.boot, ReadOnly: looks, Registry: j.registry, Web: j.web, Metadata: j.metadata,
	})
	j.redactor.Store(new(redact.New(j.credentials(nil)...)))
	return j
}

// Close drops idle connections.
func (j *Job) Close() {
	j.web.Close()
	for _, p := range j.predecessors() {
		p.Close()
	}
}

// Action returns a step's work, not yet begun.
func (j *Job) Action(s plan.Step) step.Action {
	if s.IsUndo() {
		return &undoAction{job: j, step: s}
	}
	filled, err := j.fill(s)
	if err != nil {
		return unfilled{Action: j.jobOf(s).action(s.Step, nil), why: err}
	}
	return j.jobOf(s).action(filled.Step, s.Values)
}

func (j *Job) action(s settings.Step, facts fact.Values) step.Action {
	if s.Write != nil {
		return &write.Action{Machine: j.Machine, Fetcher: j.fetcher, Secrets: j.vault, Step: s, Facts: facts}
	}
	if s.Packages != nil {
		return &packages.Action{Machine: j.Machine, Step: s, Env: j.Env, Proxy: j.Settings.Proxy}
	}
	if s.Wait != nil {
		return &wait.Action{
			Book: wait.BookIn(j.Store), Step: s, Secrets: j.vault,
			Fetcher: j.fetcher, Web: j.web, Metadata: j.metadata, VMID: j.vm,
		}
	}
	if s.Pull != nil {
		findRuntime := func(kind settings.Runtime) (host.Runtime, error) {
			return j.Machine.FindRuntime(kind, j.Settings.Kubernetes != nil, j.Env)
		}
		return &pull.Action{
			Registry: j.registry, Fetcher: j.fetcher, Step: s, Store: j.images, Path: j.Machine.Path, FindRuntime: findRuntime,
			Inspect: j.Machine.Inspect, OSVersion: j.Machine.ImageVersion(), AsBefore: j.predecessorID != 0,
		}
	}
	action := j.commandAction(j.Settings, s)
	if j.Settings.IsCustomScript() && j.Settings.OS() == settings.Windows {
		return command.NewWindowsCustomScript(action)
	}
	if j.Settings.IsCustomScript() {
		return command.CustomScript{Action: action, Logs: map[string]string{
			"stdout": string(output.Stdout(j.Place.StateDir, s.Name)), "stderr": string(output.Stderr(j.Place.StateDir, s.Name)),
		}}
	}
	return action
}

// commandAction is for a step of these settings, which for an undo are not the job's.
func (j *Job) commandAction(of *settings.Settings, s settings.Step) *command.Action {
	return &command.Action{
		Machine: j.Machine, Fetcher: j.fetcher, Settings: of, Secrets: j.vault, Registry: j.registry,
		Step: s, Dir: filepath.Join(j.workDirOf(of), s.Name), LoginDir: j.Place.Home.Login(), Env: j.Env.With(listname.Variable, string(j.Place.Name)),
		Protected: slices.ContainsFunc([]string{"steps", "stepsFrom", "script"}, of.IsProtected), AsBefore: j.predecessorID != 0,
	}
}

// WorkDir returns the parent of the steps' folders.
func (j *Job) WorkDir() string { return j.workDirOf(j.Settings) }

func (j *Job) workDirOf(s *settings.Settings) string {
	if s.WorkDir == "" {
		return j.Place.Work()
	}
	return j.Place.WorkUnder(j.Machine.Path(s.WorkDir))
}

// state returns the list's. A job that only looks opens it for the moment.
func (j *Job) state() (*store.Store, error) {
	if j.Store != nil {
		return j.Store, nil
	}
	return store.Open(j.Place, j.vm)
}

// OpenNode returns what looks after the node's hold for a request.
func (j *Job) OpenNode(s *store.Store, cluster node.Cluster, request int) (*node.Keeper, error) {
	return node.Open(node.Config{Place: j.Place, Store: s, Access: j.nodeAccess(), Cluster: cluster, Wanted: j.Settings.Kubernetes, Request: request})
}

// PeekAtNode says whether the machine is a node, and is serving. The store may be nil. See node.Peek.
func (j *Job) PeekAtNode(ctx context.Context, s *store.Store, cluster node.Cluster) (lifecycle.Hold, error) {
	return node.Peek(ctx, node.Config{Place: j.Place, Store: s, Access: j.nodeAccess(), Cluster: cluster, Wanted: j.Settings.Kubernetes})
}

func (j *Job) nodeAccess() node.Access {
	return node.Access{Machine: j.Machine, Secrets: j.vault, VM: j.vm, Env: j.Env}
}
