package app

import (
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/linux"
	"github.com/afterboot/afterboot/internal/node"
)

// New returns Afterboot on the machine that this process, with these variables, runs on.
func New(environ []string) App { return On(linux.New(environ), node.Kubernetes) }

// EnterNode replaces a container's process with a call on its node. It returns only with an error.
func EnterNode(entry host.Entry) error { return linux.EnterNode(entry) }
