package failure

import "strconv"

// Code is the number in a status. Numbers and names are a public interface: add, never change.
type Code int

// Settings.
const (
	SettingsUnreadable Code = 10 // missing, half-written or changed behind a request's back
	SettingsInvalid    Code = 11
	CertificateMissing Code = 12
	DecryptionFailed   Code = 13
	Superseded         Code = 14
)

// Files.
const (
	UntrustedSource     Code = 20
	HashMismatch        Code = 21
	AccessDenied        Code = 22
	FileNotFound        Code = 23
	DownloadFailed      Code = 24
	IdentityUnavailable Code = 25
	ArchiveInvalid      Code = 26
)

// Steps.
const (
	CommandFailed    Code = 30
	CannotStart      Code = 31
	CheckFailed      Code = 32
	TimedOut         Code = 33
	Interrupted      Code = 34
	DeadlineExceeded Code = 35
)

// Reboots.
const (
	TooManyReboots Code = 40
	RebootFailed   Code = 41
	RebootDeferred Code = 42
)

// The machine.
const (
	StateUnreadable Code = 50
	MachineError    Code = 51
	InternalError   Code = 52
	StateRestored   Code = 53
)

// Waits.
const (
	Rejected     Code = 60
	NotifyFailed Code = 61
	PollFailed   Code = 62
	ListenFailed Code = 63
)

// Kubernetes.
const (
	KubernetesUnavailable Code = 70
	KubernetesDenied      Code = 71
	HoldFailed            Code = 72
)

// Images.
const (
	ImageNotFound      Code = 80
	PlatformMissing    Code = 81
	ImageInvalid       Code = 82
	ExtractFailed      Code = 83
	RuntimeUnavailable Code = 84
	LoadFailed         Code = 85
)

// Secrets and logs.
const (
	SecretNotFound Code = 90
	VaultFailed    Code = 91
	UploadFailed   Code = 92 // only ever in a warning
)

var names = map[Code]string{
	SettingsUnreadable:    "SettingsUnreadable",
	SettingsInvalid:       "SettingsInvalid",
	CertificateMissing:    "CertificateMissing",
	DecryptionFailed:      "DecryptionFailed",
	Superseded:            "Superseded",
	UntrustedSource:       "UntrustedSource",
	HashMismatch:          "HashMismatch",
	AccessDenied:          "AccessDenied",
	FileNotFound:          "FileNotFound",
	DownloadFailed:        "DownloadFailed",
	IdentityUnavailable:   "IdentityUnavailable",
	ArchiveInvalid:        "ArchiveInvalid",
	CommandFailed:         "CommandFailed",
	CannotStart:           "CannotStart",
	CheckFailed:           "CheckFailed",
	TimedOut:              "TimedOut",
	Interrupted:           "Interrupted",
	DeadlineExceeded:      "DeadlineExceeded",
	TooManyReboots:        "TooManyReboots",
	RebootFailed:          "RebootFailed",
	StateUnreadable:       "StateUnreadable",
	MachineError:          "MachineError",
	InternalError:         "InternalError",
	StateRestored:         "StateRestored",
	RebootDeferred:        "RebootDeferred",
	Rejected:              "Rejected",
	NotifyFailed:          "NotifyFailed",
	PollFailed:            "PollFailed",
	ListenFailed:          "ListenFailed",
	KubernetesUnavailable: "KubernetesUnavailable",
	KubernetesDenied:      "KubernetesDenied",
	HoldFailed:            "HoldFailed",
	ImageNotFound:         "ImageNotFound",
	PlatformMissing:       "PlatformMissing",
	ImageInvalid:          "ImageInvalid",
	ExtractFailed:         "ExtractFailed",
	RuntimeUnavailable:    "RuntimeUnavailable",
	LoadFailed:            "LoadFailed",
	SecretNotFound:        "SecretNotFound",
	VaultFailed:           "VaultFailed",
	UploadFailed:          "UploadFailed",
}

func (c Code) String() string {
	if name, ok := names[c]; ok {
		return name
	}
	return "Code" + strconv.Itoa(int(c)) // written by a later release
}
