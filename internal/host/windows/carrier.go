//go:build windows

package windows

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/carriers"
)

// uploadGrace is how long the guest agent gets to upload an extension's status. It has no setting that tells its pace.
const uploadGrace = 30 * time.Second

// handler is a process whose program is an extension's. The guest agent keeps those in Packages\Plugins\NAME\VERSION.
type handler struct {
	process
	name, dir string
}

func (m *machine) pluginsDir() string {
	return m.Path(filepath.VolumeName(systemRoot()) + `\Packages\Plugins`)
}

// asHandler returns nil for any other process. What an extension has only downloaded is not its program.
func (m *machine) asHandler(p process) *handler {
	relative, err := filepath.Rel(m.pluginsDir(), p.image)
	parts := strings.Split(relative, `\`)
	if err != nil || !filepath.IsLocal(relative) || len(parts) < 3 || strings.EqualFold(parts[2], downloadsFolder) {
		return nil
	}
	return &handler{process: p, name: parts[0], dir: filepath.Join(m.pluginsDir(), parts[0], parts[1])}
}

// downloadsFolder is where Custom Script, Run Command and the manager of VM Applications put what they are to run.
const downloadsFolder = "Downloads"

// handlersAbove returns the handlers among this process's ancestors, the nearest first.
// A service that an extension has installed is none, since Azure does not wait for it.
func (m *machine) handlersAbove() (handlers []*handler) {
	line := ancestors()[1:]
	for i, p := range line {
		isService := i+1 < len(line) && line[i+1].runs("services.exe")
		if h := m.asHandler(p); h != nil && !isService {
			handlers = append(handlers, h)
		}
	}
	return handlers
}

func (m *machine) FindCarrier(kind host.CarrierKind) (*host.Carrier, error) {
	handlers := m.handlersAbove()
	switch {
	case kind != "":
	case slices.ContainsFunc(handlers, (*handler).isManager):
		kind = host.Application
	case len(handlers) > 0:
		kind = host.Extension
	default:
		return nil, nil
	}

	boot, err := m.BootID()
	if err != nil {
		return nil, err
	}
	self, _ := inspect(os.Getpid())
	c := &host.Carrier{Kind: kind, Boot: boot, Process: self.id()}
	switch kind {
	case host.CloudInit:
		return nil, errors.New("cloud-init is no carrier on Windows")
	case host.Extension:
		carriers.DescribeExtension(c, m.outermost(handlers), uploadGrace)
	case host.Application:
		carriers.DescribeApplication(c, findManager(handlers))
	case host.Pod:
		carriers.DescribePod(c)
	}
	return c, nil
}

// outermost returns the eldest of the handlers, which is the last of them to end, or nil.
func (m *machine) outermost(handlers []*handler) *carriers.Handler {
	if len(handlers) == 0 {
		return nil
	}
	h := handlers[len(handlers)-1]
	return &carriers.Handler{Process: h.id(), Age: h.age(), Name: h.name, SettingsDir: filepath.Join(h.dir, "RuntimeSettings"), Env: m.env}
}

func (*machine) CalledByCloudInit() bool { return false }

func (m *machine) CalledByExtension() bool { return len(m.handlersAbove()) > 0 }

func (m *machine) Lasts(file string) bool {
	target, err := filepath.EvalSymlinks(file)
	lasting := func(path string) bool {
		return !within(m.home(), path) && (within(m.Path(programData()), path) || within(m.Path(programFiles()), path))
	}
	return err == nil && lasting(file) && lasting(target)
}
