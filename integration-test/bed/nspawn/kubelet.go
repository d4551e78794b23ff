//go:build integration

package nspawn

import (
	"testing"
)

// standInKubelet restarts as the real one's unit does, and marks each start.
const standInKubelet = `[Service]
ExecStart=/bin/sh -c '/usr/local/bin/mark kubelet; exec sleep infinity'
Restart=always

[Install]
WantedBy=multi-user.target
`

// BootKubeletVM has a kubelet that is enabled but has not run yet.
func BootKubeletVM(t *testing.T) VM {
	g := BootVM(t)
	g.WriteFile("/etc/systemd/system/kubelet.service", standInKubelet)
	g.Run("systemctl daemon-reload; systemctl enable kubelet")
	return g
}

// Kubelet returns a property of kubelet.service.
func (g VM) Kubelet(property string) string {
	g.T.Helper()
	return g.Run("systemctl show kubelet --value --property " + property)
}
