// Package guest is what the tests and their own program on a Windows VM say to each other, over net/rpc.
package guest

// Files by which the stand-in for shutdown.exe and the tests reach each other, in the probe's folder.
const (
	// RebootAsked has the arguments of a request that has not been carried out.
	RebootAsked = "reboot-asked"
	// RebootRefused makes shutdown.exe fail for as long as it exists.
	RebootRefused = "reboot-refused"
)

// Command is a program to run.
type Command struct {
	Program string
	Args    []string
	// Line, if set, is the whole command line in place of Args. cmd.exe needs that, as it has quotes of its own.
	Line  string
	Dir   string
	Env   []string // more variables, as NAME=value
	Stdin string
}

// Result is how a program has ended.
type Result struct {
	// Code is the exit code, in all its 32 bits.
	Code int
	// Output has both streams.
	Output string
}

// Value is a value in the registry, under HKEY_LOCAL_MACHINE.
type Value struct {
	Key, Name, Text string
	Exists          bool
}

// Process is one that is running.
type Process struct {
	ID, Parent int
	Name       string // of its file, such as afterboot.exe
}

// Service is how a service stands.
type Service struct {
	Exists, Running bool
	// Process is the id of its process, while it is running.
	Process int
}

// None is the reply to a call that has no result.
type None bool
