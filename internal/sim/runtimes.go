//go:build linux

package sim

import "errors"

// RuntimesDir holds the only ctr, docker and podman that a pull step finds on a machine, so that
// no image reaches this computer's own runtime. It is not on PATH.
const RuntimesDir = "sim/runtimes"

const runtimeScript = `#!/bin/sh
case "$*" in *version) exit 0 ;; esac
cat >/dev/null
echo "Simulated: the image was pulled and verified, but '${0##*/} $*' was not run."
echo "loading an image into ${0##*/}" >>"${0%/*}/../not-simulated"
`

func (m *Machine) writeRuntimes() (err error) {
	for _, name := range []string{"ctr", "docker", "podman"} {
		err = errors.Join(err, writeFile(m.Path(RuntimesDir, name), []byte(runtimeScript), 0o755))
	}
	return err
}
