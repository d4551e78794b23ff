package settings

// OS is a system that settings can be meant for.
type OS string

// The values of OS.
const (
	Linux   OS = "linux"
	Windows OS = "windows"
)

// Shell is what runs a step's scripts on Windows.
type Shell string

// The values of Shell.
const (
	WindowsPowerShell Shell = "powershell"
	PowerShell7       Shell = "pwsh"
	Cmd               Shell = "cmd"
)
