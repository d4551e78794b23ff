//go:build integration

package jobs

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
)

// mirror gives apt a repository on the guest's disk, and puts sensor.deb beside it.
// A package kills dpkg in the middle of its unpacking, once, if /probe/cut-NAME is there.
const mirror = `mkdir /probe/mirror; cd /probe/mirror
build() {
	mkdir -p $1/DEBIAN
	printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: a stand-in\n%b' $1 "${2:+Depends: $2\n}" >$1/DEBIAN/control
	printf '#!/bin/sh\nif rm /probe/cut-%s 2>/dev/null; then kill -KILL $PPID; fi\n' $1 >$1/DEBIAN/preinst
	chmod +x $1/DEBIAN/preinst
	dpkg-deb --build $1
}
build sensor library; mv sensor.deb ..
build library
for name in linux-azure linux-image-azure linux-headers-azure linux-image-1 linux-headers-1 build-essential dkms mokutil pciutils; do
	build $name library
done
for deb in *.deb; do
	dpkg-deb --field $deb
	printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' $deb $(stat -c %s $deb) "$(sha256sum $deb)"
done >Packages
echo 'deb [trusted=yes] file:/probe/mirror ./' >/etc/apt/sources.list`

func TestTheJobsThatInstallPackagesFinishWhatDpkgLeftHalfDone(t *testing.T) {
	t.Parallel()
	g := nspawn.NewVM(t)
	g.Boot()
	g.Run(mirror)
	for _, job := range []struct{ script, wanted, deb string }{
		{"edr-agent/scripts/install.sh", "sensor", "sensor.deb"},
		{"gpu-driver/scripts/kernel.sh", "dkms", "mirror/dkms.deb"},
	} {
		g.WriteFile("/probe/script", jobFile(t, job.script))
		const install = "KERNEL=1 bash script"
		for _, interrupted := range []string{
			"touch cut-library; " + install,
			"touch cut-" + job.wanted + "; " + install,
			"touch cut-library; dpkg --unpack " + job.deb + " mirror/library.deb",
			"dpkg --install " + job.deb, // unpacked before what it depends on
		} {
			g.Run("cd /probe; if " + interrupted + "; then exit 1; fi; test ! -e cut-library -a ! -e cut-" + job.wanted)
			if said, err := g.Try("cd /probe; " + install + `; test -z "$(dpkg --audit)"; dpkg --status ` + job.wanted); err != nil {
				t.Errorf("%s did not recover from %q:\n%s", job.script, interrupted, said)
			}
			g.Run("dpkg --purge --force-all sensor library linux-image-1 linux-headers-1 build-essential dkms mokutil pciutils")
		}
	}
}
