//go:build integration

package carrier

import (
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestAppliedSettingsStayInForceWhateverBecomesOfTheirFile(t *testing.T) {
	t.Parallel()
	const invalid = "steps: [{name: mount, rnu: mark}]"
	write := func(v bed.VM, file, settings string) { bed.Must(v.T, os.WriteFile(file, []byte(settings), 0o600)) }
	for name, change := range map[string]func(v bed.VM, file string){
		"deleted": func(v bed.VM, file string) { bed.Must(v.T, os.Remove(file)) },
		"edited": func(v bed.VM, file string) {
			write(v, file, "steps: [{name: mount, when: everyBoot, run: mark edited}]")
		},
		"edited and refused": func(v bed.VM, file string) {
			write(v, file, invalid)
			v.WantCommand(2, "rnu", "apply", file)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			file := v.Machine.Path("etc/steps.yaml")
			write(v, file, "steps: [{name: mount, when: everyBoot, run: mark}]")
			if said, err := v.Machine.Command(t.Context(), bed.Binary(t), "apply", file).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, said)
			}
			v.AwaitIdle(0)
			change(v, file)

			bed.Must(t, v.Machine.Reboot())
			v.WantCommand(0, "", "run") // as the unit does at boot
			v.WantMarks("mount", "mount")
			v.WantCommand(0, "", "status")
		})
	}
}
