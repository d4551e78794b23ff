//go:build linux

package linux

import "github.com/afterboot/afterboot/settings"

func (m *machine) Awaited(condition string) string {
	switch condition {
	case settings.WaitCloudInit:
		if m.CloudInitAtWork() {
			return "cloud-init to finish"
		}
	case settings.WaitPackageLock:
		if lock, held := m.HeldPackageLock(); held {
			return lock.String()
		}
	default:
		// Scripts know nothing of AFTERBOOT_ROOT, so a path that one of them makes counts too.
		if !m.has(condition) && !exists(condition) {
			return condition + " to exist"
		}
	}
	return ""
}
