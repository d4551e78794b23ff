//go:build windows

package windows

import "github.com/afterboot/afterboot/internal/host"

// AgentProxy has none to give: the guest agent for Windows has no such setting.
func (*machine) AgentProxy(host.Env) string { return "" }

// Authorities names no files. Package web asks the certificate store.
func (*machine) Authorities() (bundle string, folders []string) { return "", nil }
