//go:build linux

package linux

import "testing"

func TestFstabIsReadAsMountWouldApplyIt(t *testing.T) {
	const root, hardened = "UUID=1 / ext4 defaults 0 1\n", "/dev/sdb1\t/var/\text4\tnodev,noexec\t0 2\n"
	for fstab, want := range map[string]string{
		"":                             "",
		root:                           "",
		root + hardened:                "/var",
		hardened + root:                "/var",
		root + "#" + hardened:          "",
		"x /var ext4 users":            "/var",
		"x /var ext4 users,exec":       "",
		"x /var ext4 noexec,noauto":    "",
		"x /var/lib/after ext4 noexec": "",
		"x /var/tmp ext4 noexec\nx none swap noexec":     "",
		hardened + "x /var/lib/afterboot none bind,exec": "",
	} {
		if got := noExecIn(fstab, stateDir); got != want {
			t.Errorf("%q: got %q, want %q", fstab, got, want)
		}
	}
}
