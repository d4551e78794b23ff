package settings

import (
	"time"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/signature"
)

// Settings is the public and the protected section together, decoded and checked.
//
// The tags are the one description of each key: the decoder and the JSON Schema both read them.
type Settings struct {
	Steps              []Step              `json:"steps,omitempty" description:"What to do, in order."`
	StepsFrom          *File               `json:"stepsFrom,omitempty" description:"A file whose content, JSON or YAML, is the list of steps."`
	SignedBy           []string            `json:"signedBy,omitempty" settings:"notEmpty" most:"20" description:"PEM public keys. The stepsFrom list runs only if one of them has signed it."`
	Signature          string              `json:"signature,omitempty" settings:"notEmpty" description:"The URL of the list's signature. The default is the list's URL with .sig added to its path."`
	Series             string              `json:"series,omitempty" settings:"notEmpty" description:"A name that the signed list must carry too. Each series counts its serials apart."`
	Secrets            map[string]Secret   `json:"secrets,omitempty" settings:"protected" description:"Values that steps ask for by name, and get as variables."`
	ManagedIdentity    *Identity           `json:"managedIdentity,omitempty" settings:"notEmpty" description:"The identity that reads blobs. With steps the default is {}, the system-assigned one."`
	TrustedSources     []string            `json:"trustedSources,omitempty" settings:"notEmpty" most:"200" description:"URL prefixes. If set, nothing else is fetched, redirects included."`
	StorageEndpoints   []string            `json:"storageEndpoints,omitempty" most:"200" description:"More HTTPS origins that are blob storage, such as Azure Stack or Azurite."`
	Registries         map[string]Registry `json:"registries,omitempty" most:"200" settings:"protected" description:"How to log in to each container registry, by its host."`
	Proxy              string              `json:"proxy,omitempty" description:"The http or https URL of a proxy for downloads."`
	CACertificates     []string            `json:"caCertificates,omitempty" description:"More certificate authorities for downloads, each as PEM text or an absolute path."`
	WorkDir            string              `json:"workDir,omitempty" description:"An absolute path under which steps get their working directories."`
	OutputURI          string              `json:"outputUri,omitempty" settings:"notEmpty" description:"A blob container, with or without a prefix and a SAS, that receives each step's redacted log and the machine's state."`
	Label              string              `json:"label,omitempty" description:"Any text of up to 256 bytes, such as a release. The fleet view groups machines by it. It makes no step run."`
	MaxReboots         int                 `json:"maxReboots,omitempty" default:"10" range:"0,1000" description:"How many reboots one request may take."`
	Deadline           Duration            `json:"deadline,omitempty" default:"85m" description:"Powered-on time, across reboots, after which the request fails."`
	Reboots            Reboots             `json:"reboots,omitempty" settings:"notEmpty" enum:"allow,defer" description:"With defer, a reboot is left to kured or a person. The default is allow, but defer for a serving node that takes no turn."`
	ReportSuccessAfter string              `json:"reportSuccessAfter,omitempty" description:"The name of a step. Azure sees success once it is done, while the rest goes on."`
	Kubernetes         *Kubernetes         `json:"kubernetes,omitempty" settings:"notEmpty" description:"Keeps this node out of scheduling until the last step is done."`
	Rollout            *Rollout            `json:"rollout,omitempty" settings:"notEmpty" description:"Has machines that are in service take turns at an update."`
	CheckEvery         Duration            `json:"checkEvery,omitempty" settings:"notEmpty" description:"How often a timer looks for drift, by each step's verify and check."`
	OnDrift            OnDrift             `json:"onDrift,omitempty" settings:"notEmpty" default:"report" enum:"report,repair" description:"What the timer does about drift."`
	Timestamp          *int64              `json:"timestamp,omitempty" description:"When this number changes, every step runs again, except those with when: once."`

	CommandToExecute   string   `json:"commandToExecute,omitempty" description:"Custom Script: a command for /bin/sh -c, or for cmd on Windows."`
	Script             Script   `json:"script,omitempty" description:"Custom Script for Linux: a script in base64, which may be gzipped first."`
	FileURIs           []string `json:"fileUris,omitempty" description:"Custom Script: URLs to download into the working directory."`
	SkipDos2Unix       bool     `json:"skipDos2Unix,omitempty" description:"Leave byte order marks, UTF-16 and CRLF in scripts as they are."`
	StorageAccountName string   `json:"storageAccountName,omitempty" settings:"protected" description:"The storage account that storageAccountKey belongs to."`
	StorageAccountKey  string   `json:"storageAccountKey,omitempty" settings:"protected" description:"A key that reads blobs, in place of a managed identity."`

	os        OS              // the target
	protected []string        // the keys that came in the protected section
	ifNew     Problems        // for CheckNew
	signers   []signature.Key // what SignedBy holds
}

// Step is one entry of the list.
type Step struct {
	Name            string                 `json:"name" settings:"required" description:"The step's identity, unique in the list."`
	Run             string                 `json:"run,omitempty" description:"A script. It runs as its #! line says, else under bash -e -o pipefail, else under sh -e. On Windows, shell says how it runs."`
	Shell           Shell                  `json:"shell,omitempty" settings:"notEmpty" enum:"powershell,pwsh,cmd" description:"On Windows, what runs the step's scripts. The default is powershell."`
	Pull            []Image                `json:"pull,omitempty" description:"Images to load into the container runtime, or to copy files out of."`
	Runtime         Runtime                `json:"runtime,omitempty" enum:"containerd,docker,podman" description:"Where pull loads images. The default is the one that the machine has."`
	Wait            *Wait                  `json:"wait,omitempty" settings:"notEmpty" description:"Wait until a person or an outside system answers."`
	Write           map[string]WrittenFile `json:"write,omitempty" settings:"notEmpty" description:"Files to put in place, by their absolute paths."`
	Packages        []string               `json:"packages,omitempty" settings:"notEmpty" description:"Packages to install, each as NAME or NAME=VERSION."`
	If              Condition              `json:"if,omitempty" settings:"notEmpty" description:"The step applies only if each of these facts matches its glob, or one of its globs."`
	Unless          Condition              `json:"unless,omitempty" settings:"notEmpty" description:"The step does not apply if each of these facts matches its glob, or one of its globs."`
	Files           []File                 `json:"files,omitempty" description:"Files to download into the step's working directory."`
	Env             map[string]string      `json:"env,omitempty" description:"Variables for run, verify, check and undo. Facts in braces are filled in."`
	Secrets         []string               `json:"secrets,omitempty" description:"The names of the secrets that this step gets as variables."`
	RegistryLogin   bool                   `json:"registryLogin,omitempty" description:"Give the script a temporary Docker configuration that is logged in to the settings' registries."`
	User            string                 `json:"user,omitempty" settings:"notEmpty" description:"The user to run as, in place of root."`
	When            When                   `json:"when,omitempty" settings:"notEmpty" default:"onChange" enum:"onChange,once,everyBoot,everyUpdate,onTerminate" description:"What makes the step due."`
	RerunAfter      []string               `json:"rerunAfter,omitempty" description:"Earlier steps. When one of them has run again, so does this."`
	Revision        string                 `json:"revision,omitempty" description:"Any text. Change it to repeat the step."`
	Check           string                 `json:"check,omitempty" settings:"notEmpty" description:"A guard: while this command exits 0, changed inputs do not run the step."`
	Verify          string                 `json:"verify,omitempty" settings:"notEmpty" description:"A command that must exit 0 after the step's work and its reboot. It is tried again at each update, and never stands in for a run."`
	Undo            string                 `json:"undo,omitempty" settings:"notEmpty" description:"A script that runs when the step leaves the settings, or its list is removed."`
	Reboot          Reboot                 `json:"reboot,omitempty" settings:"notEmpty" default:"never" enum:"never,after,later,ifRequired,itself" description:"Whether a reboot follows the step."`
	Drain           bool                   `json:"drain,omitempty" description:"On a Kubernetes node, evict the pods before this step runs."`
	OnInterrupt     OnInterrupt            `json:"onInterrupt,omitempty" settings:"notEmpty" default:"rerun" enum:"rerun,fail" description:"What follows when a crash or a reboot cuts the step off."`
	WaitFor         []string               `json:"waitFor,omitempty" settings:"notEmpty" description:"What to wait for first: cloud-init, package-lock or an absolute path."`
	Timeout         Duration               `json:"timeout,omitempty" description:"How long one attempt may take. There is no limit by default."`
	Retries         int                    `json:"retries,omitempty" range:"0,1000" description:"How many more attempts follow a failed one."`
	RetryDelay      Duration               `json:"retryDelay,omitempty" default:"10s" description:"The pause between attempts."`
	SuccessCodes    []int                  `json:"successCodes,omitempty" settings:"exitCode" range:"-2147483648,4294967295" description:"Exit codes that mean success, besides 0. They end at 255 on Linux, and have 32 bits on Windows."`
	ContinueOnError bool                   `json:"continueOnError,omitempty" description:"Go on to the next step if this one fails."`

	// LoginHosts are the registries that registryLogin logs in to.
	LoginHosts []string `json:"-"`
	// Facts are all that the step uses, in conditions and in braces, sorted. An output has its step's name as the list spells it.
	Facts []fact.Name `json:"-"`
	// Rivals are the earlier steps that write one of its files. Only their conditions keep them apart.
	Rivals []string `json:"-"`

	at place // where the step was written
	os OS    // the system that it has been judged for
}

// File is something to download. It may be written as just its URL.
type File struct {
	URI       string `json:"uri" settings:"required" description:"An http, https or oci URL."`
	Name      string `json:"name,omitempty" description:"The file's name, or its path within the step's folder. The default is the last segment of the URL's path."`
	SHA256    string `json:"sha256,omitempty" settings:"notEmpty" description:"The hash that the content must have, in hexadecimal."`
	Extract   bool   `json:"extract,omitempty" description:"Unpack this zip, or this tar that is plain or compressed by gzip, bzip2, xz or zstd."`
	Anonymous bool   `json:"anonymous,omitempty" description:"Try this blob without a credential if the identity cannot read it. It must be pinned, or under trustedSources."`
}

// Identity picks a managed identity. With no field set it is the system-assigned one.
type Identity struct {
	ClientID   string `json:"clientId,omitempty" description:"A user-assigned identity's client id."`
	ObjectID   string `json:"objectId,omitempty" description:"A user-assigned identity's object id."`
	ResourceID string `json:"resourceId,omitempty" description:"A user-assigned identity's resource id."`
}

// Script is Custom Script's script key, with its base64 and gzip undone.
type Script []byte

// Duration is written as 90s, PT90S or a number of seconds.
type Duration time.Duration

// When says what makes a step due.
type When string

// The values of When.
const (
	OnChange    When = "onChange"
	Once        When = "once"
	EveryBoot   When = "everyBoot"
	EveryUpdate When = "everyUpdate"
	OnTerminate When = "onTerminate"
)

// Reboot says whether a step is followed by a reboot.
type Reboot string

// The values of Reboot.
const (
	RebootNever      Reboot = "never"
	RebootAfter      Reboot = "after"
	RebootLater      Reboot = "later"
	RebootIfRequired Reboot = "ifRequired"
	RebootItself     Reboot = "itself"
)

// IsPossible reports whether a reboot can follow the step.
func (r Reboot) IsPossible() bool { return r != "" && r != RebootNever }

// IsCertain reports whether a reboot follows each run of the step.
func (r Reboot) IsCertain() bool { return r.IsPossible() && r != RebootIfRequired }

// OnDrift says what the timer does about drift.
type OnDrift string

// The values of OnDrift.
const (
	DriftReport OnDrift = "report"
	DriftRepair OnDrift = "repair"
)

// Condition has, for each fact, the globs of which it must match one.
type Condition map[fact.Name][]string

// OnInterrupt says what follows when a step is cut off.
type OnInterrupt string

// The values of OnInterrupt.
const (
	InterruptRerun OnInterrupt = "rerun"
	InterruptFail  OnInterrupt = "fail"
)

// The conditions that waitFor knows by name. Anything else there is an absolute path.
const (
	WaitCloudInit   = "cloud-init"
	WaitPackageLock = "package-lock"
)

// ExitReboot is the exit code that means "reboot, then run me again".
const ExitReboot = 194

// DefaultDeadline leaves five minutes to report before Azure gives up.
const DefaultDeadline = 85 * time.Minute

// customScriptDeadline is as late as can be, since Custom Script let a command take all of Azure's 90 minutes.
const customScriptDeadline = 89 * time.Minute
