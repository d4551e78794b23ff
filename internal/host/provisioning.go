package host

import "time"

// NewVMTime is how long after its provisioning a VM counts as new, if nothing else tells.
const NewVMTime = time.Hour

// Provisioning knows of other software that sets the machine up.
type Provisioning interface {
	// Awaited returns what a waitFor condition is still waiting for, or "" once it holds.
	Awaited(condition string) string
	// SetupUnfinished reports whether the system is still installing itself, which a reboot could break for good.
	SetupUnfinished() bool
	// CloudInitAtWork reports whether a stage of cloud-init is running, or is still to come in this boot.
	CloudInitAtWork() bool
	// CloudInitFinished reports whether cloud-init has run to its end in this boot.
	CloudInitFinished() bool
	// ManagerBetweenCommands reports whether the manager of VM Applications runs, and is not waiting for a command that is under way.
	ManagerBetweenCommands() bool
	// ProvisionedAt returns when this VM was provisioned, if that is known. What its image brought along does not count.
	ProvisionedAt() (at time.Time, known bool)
	// HeldPackageLock names a lock that shows a package manager at work, with its holder if that can be seen, or returns "".
	HeldPackageLock() string
}

// Carriers finds what has called this process.
type Carriers interface {
	// FindCarrier returns what is waiting for this process, or nil. If kind is not "" there is one of that kind, seen or not.
	FindCarrier(kind CarrierKind) (*Carrier, error)
	// CalledByCloudInit reports whether cloud-init is at work, and is among this process's ancestors.
	CalledByCloudInit() bool
	// CalledByExtension reports whether an extension's handler is among this process's ancestors.
	CalledByExtension() bool
	// CalledByStep reports whether this process belongs to the command that the runner is running.
	CalledByStep() bool
	// EndLastAtShutdown asks that a shutdown end this process only after its carrier.
	EndLastAtShutdown() error
	// Alive reports whether a process of this boot still runs.
	Alive(id ProcessID) bool
}

// CarrierKind says what has called `afterboot apply`.
type CarrierKind string

// The kinds of carrier. Extension covers Custom Script and both kinds of Run Command.
const (
	CloudInit   CarrierKind = "cloud-init"
	Extension   CarrierKind = "extension"
	Application CarrierKind = "application"
	Pod         CarrierKind = "pod"
)

// Carrier is a part of provisioning that has called `afterboot apply`, and that a reboot would cut off.
type Carrier struct {
	Kind CarrierKind `json:"kind"`
	// Name is for messages, such as "Microsoft.Azure.Extensions.CustomScript".
	Name string `json:"name"`
	// Process is the carrier's own, or else that of `apply`. It is of this Boot only.
	Boot    string    `json:"boot"`
	Process ProcessID `json:"process"`
	// Apply is the process of the `apply` that an application's manager is waiting for.
	Apply ProcessID `json:"apply,omitzero"`
	// Grace is how long its status may take to reach Azure once that process has ended.
	Grace time.Duration `json:"grace,omitempty"`
	// Deployment is the same each time that a carrier which comes back calls for one version of its settings.
	Deployment string `json:"deployment,omitempty"`
	// Retries is how often such a call tries a failure again.
	Retries int `json:"retries,omitempty"`
	// Patience is how much longer it can be kept waiting, as of when it was found.
	Patience time.Duration `json:"-"`
	// BehindShell says that an application's manager waits for another process than `apply`, which a shutdown may end too soon.
	BehindShell bool `json:"behindShell,omitempty"`
	// HoldsUpRunner says that the runner's service cannot start until the carrier has gone on.
	HoldsUpRunner bool `json:"-"`
}

// ComesBack reports whether the carrier calls again after a reboot.
func (c *Carrier) ComesBack() bool { return c.Kind == Application || c.Kind == Pod }

// IsApplication reports whether the carrier, which may be nil, is a VM Application.
func (c *Carrier) IsApplication() bool { return c != nil && c.Kind == Application }

// Continues reports whether a carrier has come back for the deployment of an earlier one. Either may be nil.
func (c *Carrier) Continues(earlier *Carrier) bool {
	if c == nil || earlier == nil {
		return false
	}
	return c.ComesBack() && c.Kind == earlier.Kind && c.Deployment == earlier.Deployment
}

// ProcessID names one process, although its number will be used again.
type ProcessID struct {
	PID  int    `json:"pid"`
	Born string `json:"born"`
}
