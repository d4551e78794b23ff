//go:build integration

package jobs

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
)

func TestTheEDRJobKeepsItsTokenSecretAndEnrolsEachMachineOnce(t *testing.T) {
	t.Parallel()
	j := newJob(t, "edr-agent")
	j.addStandIns("edr-agent")
	j.Run("dpkg-deb --build /package /probe/sensor.deb")
	j.upload("/probe/sensor.deb", "packages/sensor_7.18.0_amd64.deb")
	first, second := bed.NewCanaries().Secret, bed.NewCanaries().Secret
	enrolled := func(token string) string { return fmt.Sprintf("enrol-%.4x", sha256.Sum256([]byte(token))) }
	j.edit("protected.yaml", "example-token", first)

	// Without the agent's key, nothing on the machine gives the token after the reboot.
	j.send(j.render())
	j.AwaitMarks("install")
	bed.Must(t, os.Remove(j.Root+nspawn.LibDir+"/"+j.tenant.Thumbprint()+".prv"))
	j.Release()
	j.AwaitBoot(2)
	j.await(bed.WaitingFor(j.tenant.Thumbprint()))
	j.WantMarks("install")
	bed.Must(t, j.tenant.WriteFiles(j.Root+nspawn.LibDir))
	s := j.finish()
	bed.WantSuccess(t, s)
	j.WantMarks("install", enrolled(first), "healthy")
	bed.WantInOrder(t, bed.ShowStatus(s), "+ printf %s [redacted]")
	j.Run("grep -q token-stdin /probe/arguments") // every process's, as they were during the enrolment
	j.wantNowhere(first)
	identity := j.Run("cat /etc/sensor/identity")

	j.edit("protected.yaml", first, second)
	s = j.deploy()
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "install: Skipped", "enrol: Skipped", "healthy: Skipped")
	bed.WantInOrder(t, bed.ShowStatus(s), "not applied")

	// The same disk in another VM. A guest sees this machine's DMI, if there is one.
	j.Run(`cat /proc/sys/kernel/random/uuid >/probe/uuid; tr -d - </probe/uuid >/etc/machine-id
		dmi=/sys/class/dmi/id/product_uuid; if [ -e $dmi ]; then mount --bind /probe/uuid $dmi; fi`)
	bed.WantSuccess(t, j.deploy())
	j.WantMarks("install", enrolled(first), "healthy", enrolled(second), "healthy")
	if j.Run("cat /etc/sensor/identity") == identity {
		t.Error("the clone has the first machine's identity")
	}
	j.wantNowhere(first, second)

	// Enrolling again is cut off when the sensor already calls itself enrolled.
	for _, name := range []string{"enrol.sh", "is-enrolled.sh"} {
		j.WriteFile("/probe/"+name, jobFile(t, "edr-agent/scripts/"+name))
	}
	j.Run("cd /probe; bash is-enrolled.sh; touch cut-enrol; if EDR_TOKEN=token bash enrol.sh; then exit 1; fi; sensorctl status")
	if _, err := j.Try("bash /probe/is-enrolled.sh"); err == nil {
		t.Error("the check passes after half an enrolment")
	}
}
