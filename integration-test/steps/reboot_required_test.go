//go:build integration

package steps

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

func TestIfRequiredAsksThePackageManagerAndThenComparesKernels(t *testing.T) {
	t.Parallel()
	const (
		yes       = `[ "$*" = "needs-restarting -r" ] && echo "Reboot is required to fully utilize these updates."; exit 1`
		no        = `echo "Reboot should not be necessary."`
		noPlugin  = `echo "No such command: needs-restarting." >&2; exit 1`
		newKernel = "boot/vmlinuz-5.14.0-1000.1.el9_6.x86_64"
	)
	for name, c := range map[string]struct {
		program, dnf, tdnf string
		files              []string
		uptime             string
		reboots            bool
	}{
		"dnf says yes":                  {dnf: yes, reboots: true},
		"tdnf says yes":                 {tdnf: yes, reboots: true},
		"dnf says no":                   {dnf: no, files: []string{newKernel}},
		"the program breaks":            {program: "echo rpmdb open failed >&2; exit 1", reboots: true},
		"no plugin":                     {},
		"no plugin, and a new kernel":   {files: []string{newKernel}, reboots: true},
		"older and rescue kernels":      {files: []string{"boot/vmlinuz-5.14.0-70.el9.x86_64", "boot/vmlinuz-0-rescue-9f"}},
		"a kernel that was passed over": {files: []string{newKernel}, uptime: "0.001"},
		"a container":                   {files: []string{newKernel, "run/systemd/container"}},
		"Debian's flag would be set":    {files: []string{newKernel, "etc/kernel/postinst.d/unattended-upgrades"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			files := map[string]string{
				"proc/sys/kernel/osrelease":                 "5.14.0-427.13.1.el9_4.x86_64",
				"boot/vmlinuz-5.14.0-427.13.1.el9_4.x86_64": "",
				"proc/uptime":                    cmp.Or(c.uptime, "3600"),
				"usr/local/bin/needs-restarting": "#!/bin/sh\n" + cmp.Or(c.program, "exit 127"), // in front of any that this computer has
				"usr/local/bin/dnf":              "#!/bin/sh\n" + cmp.Or(c.dnf, noPlugin),
				"usr/local/bin/tdnf":             "#!/bin/sh\n" + cmp.Or(c.tdnf, noPlugin),
			}
			for _, path := range c.files {
				files[path] = ""
			}
			for path, content := range files {
				bed.Must(t, os.MkdirAll(filepath.Dir(v.Machine.Path(path)), 0o755))
				bed.WriteProgram(t, v.Machine.Path(path), content)
			}
			v.Send(bed.Settings{Public: "steps: [{name: upgrade, run: mark, reboot: ifRequired}]"})
			rebooting := bed.WaitingFor("rebooting")
			s := v.Await(func(s status.Status) bool { return sim.Final(s) || rebooting(s) })
			if rebooting(s) != c.reboots {
				t.Fatalf("want a reboot: %t, got %s", c.reboots, bed.ShowStatus(s))
			}
			if !c.reboots {
				bed.WantSuccess(t, s)
			}
		})
	}
}
