//go:build integration

package faults

import (
	"archive/tar"
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
)

func TestNoModeDependsOnTheUmask(t *testing.T) {
	t.Parallel()
	var bundle bytes.Buffer
	archive := tar.NewWriter(&bundle)
	for _, header := range []*tar.Header{{Name: "listed/", Mode: 0o775}, {Name: "listed/data", Mode: 0o664}, {Name: "implied/deep/tool", Mode: 0o755}} {
		bed.Must(t, archive.WriteHeader(header))
	}
	bed.Must(t, archive.Close())
	store := bed.NewBlobStore(t, nil)
	store.Put("bundle.tar", bundle.Bytes())
	store.Put("large", bed.Noise(2*bed.Mebibyte)) // which root gets as a link
	store.PutJob("#!/bin/sh\nmark $(id -un):$(umask)\n")
	files := fmt.Sprintf(`files: ["%[1]sjob.sh?sig=x", "%[1]slarge?sig=x", {uri: "%[1]sbundle.tar?sig=x", extract: true}]`, store.URL)

	const nameCopiesAlike = `sed 's|/settings/[0-9a-f]*|/settings/COPY|'` // each VM has its own names for them

	// modes runs the steps with these umasks for the agent and the runner, and lists all that Afterboot has made.
	modes := func(agent, runner, inherited string) []string {
		g := nspawn.BootVM(t)
		g.Run("useradd worker; cd /etc/systemd/system; mkdir agent.service.d afterboot.service.d; " +
			`printf '[Service]\n` + agent + `\n' >agent.service.d/umask.conf; printf '[Service]\n` + runner + `\n' >afterboot.service.d/umask.conf; ` +
			"systemctl daemon-reload")
		g.Enable(bed.Settings{Public: store.Settings + `workDir: /srv/not/there/yet
steps:
- {name: root, ` + files + `, run: ./job.sh}
- {name: tighten, run: umask 777}
- {name: worker, user: worker, ` + files + `, run: './job.sh; cat large listed/data >/dev/null; implied/deep/tool; echo fine >/dev/stderr'}`})
		bed.WantSuccess(t, g.Finish())
		g.WantMarks("root:"+inherited, "worker:"+inherited)
		return strings.Split(g.Run(`find /srv /var/lib/afterboot /etc/systemd/system/afterboot.service -printf '%p %m %u\n' | `+nameCopiesAlike+` | sort`), "\n")
	}
	usual := modes("UMask=0022", "", "0022")
	// The runner is a unit of its own, so only a drop-in for that reaches the steps.
	for runner, inherited := range map[string]string{"": "0022", "UMask=0077": "0077"} {
		if diff := cmp.Diff(usual, modes("UMask=0077", runner, inherited)); diff != "" {
			t.Errorf("with the drop-in %q (-usual +got):\n%s", runner, diff)
		}
	}
}
