// Package carriers has what is true of a carrier on every system: its name in messages, and how long it waits.
// To find one among the processes is up to the system's own package.
package carriers

import (
	"encoding/json"
	"math"
	"path"
	"path/filepath"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

const (
	// extensionLimit is how long Azure waits for an extension.
	extensionLimit = 90 * time.Minute
	// CommandStartTime is how long a command of the manager of VM Applications is given to prepare for a shutdown.
	CommandStartTime = 5 * time.Second
)

// Handler is the process of an extension's handler.
type Handler struct {
	Process host.ProcessID
	Age     time.Duration
	// Name is the publisher and the type.
	Name string
	// SettingsDir is where the guest agent puts the handler's settings. Env has the variables that name the file.
	SettingsDir string
	Env         host.Env
}

// DescribeExtension fills in the carrier of an extension. The handler is nil if none is to be seen.
func DescribeExtension(c *host.Carrier, handler *Handler, grace time.Duration) {
	c.Name = "the extension"
	c.Patience = withMargin(extensionLimit)
	c.Grace = grace
	if handler != nil {
		c.Name = handler.Name
		c.Process = handler.Process
		c.Patience = withMargin(handler.timeLimit()) - handler.Age
	}
}

// timeLimit is Azure's, or the timeoutInSeconds after which a managed Run Command kills its script.
func (h Handler) timeLimit() time.Duration {
	file := h.Env.Get("ConfigExtensionName") + "." + h.Env.Get("ConfigSequenceNumber") + ".settings"
	envelope, err := settings.ReadEnvelope(filepath.Join(h.SettingsDir, file))
	var public struct{ TimeoutInSeconds int32 }
	if err != nil || json.Unmarshal(envelope.Public, &public) != nil || public.TimeoutInSeconds <= 0 {
		return extensionLimit
	}
	return min(time.Duration(public.TimeoutInSeconds)*time.Second, extensionLimit)
}

// Manager is the process that has called for a VM Application.
type Manager struct {
	Process host.ProcessID
	// Age is zero if another process is taken for the manager.
	Age time.Duration
	// CommandDir is the folder in which it has started its command, which ends in APPLICATION and VERSION.
	CommandDir string
}

// DescribeApplication fills in the carrier of a VM Application, whose process is that of `apply` so far. The manager may be nil.
func DescribeApplication(c *host.Carrier, manager *Manager) {
	c.Name = "the VM Application manager"
	c.Apply = c.Process
	c.Patience = withMargin(extensionLimit)
	if manager != nil {
		c.Process = manager.Process
		c.Deployment = path.Join(filepath.Base(filepath.Dir(manager.CommandDir)), filepath.Base(manager.CommandDir))
		c.Patience -= manager.Age
	}
}

// DescribePod fills in the carrier of a pod.
func DescribePod(c *host.Carrier) {
	c.Name = "the pod"
	c.Patience = math.MaxInt64
}

// withMargin leaves a carrier time to end its script and report.
func withMargin(limit time.Duration) time.Duration { return limit - min(limit/5, 2*time.Minute) }
