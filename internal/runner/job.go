package runner

import (
	"path/filepath"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/registry"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/internal/step/command"
	"github.com/afterboot/afterboot/internal/step/pull"
	"github.com/afterboot/afterboot/internal/step/wait"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// job turns settings into steps, and steps into actions.
type job struct {
	machine  Machine
	settings *settings.Settings
	env      host.Env
	web      *web.Client
	metadata *identity.Service
	fetcher  *fetch.Fetcher
	registry *registry.Client
	images   pull.Store
	vault    *vault.Secrets
	book     wait.Book // unset for a preview
}

func newJob(m Machine, s *settings.Settings, env host.Env, readOnly bool) job {
	if s.Proxy == "" {
		s = new(*s) // the caller's settings stay as they were written
		s.Proxy = m.AgentProxy(env)
	}
	j := job{machine: m, settings: s, env: env, images: pull.Store{Dir: imagesDir(m), ReadOnly: readOnly}}
	j.web = web.Outside(s, env.Get, m.Authorities)
	j.metadata = identity.NewService(env.Get)
	j.vault = vault.New(vault.Config{Settings: s, Once: readOnly, Web: j.web, Metadata: j.metadata})
	j.registry = registry.New(registry.Config{Settings: s, Once: readOnly, Web: j.web, Metadata: j.metadata})
	boot, _ := m.BootID() // without it the cache is only slower
	j.fetcher = fetch.New(fetch.Config{
		Machine: m, Settings: s, CacheDir: cacheDir(m), Boot: boot, ReadOnly: readOnly, Registry: j.registry, Web: j.web, Metadata: j.metadata,
	})
	return j
}

// close drops idle connections.
func (j job) close() {
	j.web.Close()
}

// steps returns the list. If it is in a file, read gives the content.
func (j job) steps(read func(settings.File) ([]byte, error)) ([]settings.Step, error) {
	switch {
	case j.settings.IsCustomScript():
		return []settings.Step{command.CustomScriptStep(j.settings)}, nil
	case j.settings.StepsFrom == nil:
		return j.settings.Steps, nil
	}
	list, err := read(*j.settings.StepsFrom)
	if err != nil {
		return nil, err
	}
	return j.settings.ParseSteps(list)
}

// action is the one place that knows the kinds of step.
func (j job) action(s settings.Step) step.Action {
	if s.Wait != nil {
		vm, _ := j.machine.VMID() // read once already, to open the state
		return &wait.Action{Book: j.book, Step: s, Settings: j.settings, Secrets: j.vault, Fetcher: j.fetcher, Web: j.web, Metadata: j.metadata, VMID: vm}
	}
	if s.Pull != nil {
		findRuntime := func(kind settings.Runtime) (host.Runtime, error) {
			return j.machine.FindRuntime(kind, j.settings.Kubernetes != nil, j.env)
		}
		return &pull.Action{Registry: j.registry, Fetcher: j.fetcher, Step: s, Store: j.images, Path: j.machine.Path, FindRuntime: findRuntime}
	}
	action := &command.Action{
		Machine: j.machine, Fetcher: j.fetcher, Settings: j.settings, Secrets: j.vault, Registry: j.registry,
		Step: s, Dir: filepath.Join(j.workDir(), s.Name), LoginDir: loginDir(j.machine), Env: j.env,
	}
	if j.settings.IsCustomScript() {
		state := j.machine.StateDir()
		return command.CustomScript{Action: action, Logs: map[string]string{
			"stdout": string(output.Stdout(state, s.Name)), "stderr": string(output.Stderr(state, s.Name)),
		}}
	}
	return action
}
