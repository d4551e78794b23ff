package app

import (
	"github.com/afterboot/afterboot/internal/host/windows"
	"github.com/afterboot/afterboot/internal/node"
)

// New returns Afterboot on the machine that this process, with these variables, runs on.
func New(environ []string) App { return On(windows.New(environ), node.Kubernetes) }
