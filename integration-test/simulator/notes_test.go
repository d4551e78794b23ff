//go:build integration

package simulator

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/containers"
)

func TestANewKernelIsNotedAsNotSimulated(t *testing.T) {
	forEachUser(t, func(t *testing.T, l laptop) {
		l.folder("boot")
		l.write("boot/vmlinuz-1.0.0-old", "")
		l.mounts += "mount --bind boot /boot\n"
		outcomes, _ := l.simulate(exitNotSimulated, l.write("s.yaml",
			"steps: [{name: a, run: touch /boot/vmlinuz-99.0.0-1-azure, reboot: ifRequired}]"))
		wantNotSimulated(t, outcomes[0], "the new kernel vmlinuz-99.0.0-1-azure: it never runs, and reboot: ifRequired may miss it")
	})
}

func TestAnExtractIsNotedWhereverItsStepIsListed(t *testing.T) {
	t.Parallel()
	registry := containers.StartRegistry(t, t.TempDir())
	registry.Push(t, "tool:1", containers.Image(t, runtime.GOARCH, containers.Layer(t, "tool=new")))
	steps := fmt.Sprintf(`[{name: a, pull: {image: "%s/tool:1", extract: {/tool: /opt/tool}}}]`, registry.Host)
	trust := fmt.Sprintf("caCertificates: [%q]\n", registry.Authority.PEM())
	login := fmt.Sprintf("registries: {%q: {username: %s, password: %s}}", registry.Host, containers.User, registry.Password)

	for name, settings := range map[string]string{
		"inline":    "steps: " + steps,
		"stepsFrom": "stepsFrom: https://acct.blob.core.windows.net/c/list.yaml",
	} {
		t.Run(name, func(t *testing.T) {
			l := newLaptop(t)
			l.write("list.yaml", steps)
			outcomes, _ := l.simulate(exitNotSimulated, l.write("s.yaml", trust+settings), "--protected", l.write("login.yaml", login), "--blobs", ".")
			wantNotSimulated(t, outcomes[0], "extract, in step a: its files go under $AFTERBOOT_ROOT, where scripts do not look")
		})
	}
}
