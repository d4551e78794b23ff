//go:build integration

package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestTheEDRJobKeepsItsTokenSecretAndEnrolsEachMachineOnce(t *testing.T) {
	t.Parallel()
	j := newJob(t, "edr-agent")
	j.addStandIns("edr-agent")
	j.Run("dpkg-deb --build /package /probe/sensor.deb")
	j.upload("/probe/sensor.deb", "packages/sensor_7.18.0_amd64.deb")
	first, second := newCanaries().secret, newCanaries().secret
	enrolled := func(token string) string { return fmt.Sprintf("enrol-%.4x", sha256.Sum256([]byte(token))) }
	j.edit("protected.yaml", "example-token", first)

	// Without the agent's key, nothing on the machine gives the token after the reboot.
	j.send(j.render())
	j.awaitMarks("install")
	bed.Must(t, os.Remove(j.Root+guestLibDir+"/"+j.tenant.Thumbprint()+".prv"))
	j.release()
	j.AwaitBoot(2)
	j.await(waitingFor(j.tenant.Thumbprint()))
	j.wantMarks("install")
	bed.Must(t, j.tenant.WriteFiles(j.Root+guestLibDir))
	s := j.finish()
	wantSuccess(t, s)
	j.wantMarks("install", enrolled(first), "healthy")
	wantInOrder(t, showStatus(s), "+ printf %s [redacted]")
	j.Run("grep -q token-stdin /probe/arguments") // every process's, as they were during the enrolment
	j.wantNowhere(first)
	identity := j.Run("cat /etc/sensor/identity")

	j.edit("protected.yaml", first, second)
	s = j.deploy()
	wantSuccess(t, s)
	wantSteps(t, s, "install: Skipped", "enrol: Skipped", "healthy: Skipped")
	wantInOrder(t, showStatus(s), "not applied")

	// The same disk in another VM. A guest sees this machine's DMI, if there is one.
	j.Run(`cat /proc/sys/kernel/random/uuid >/probe/uuid; tr -d - </probe/uuid >/etc/machine-id
		dmi=/sys/class/dmi/id/product_uuid; if [ -e $dmi ]; then mount --bind /probe/uuid $dmi; fi`)
	wantSuccess(t, j.deploy())
	j.wantMarks("install", enrolled(first), "healthy", enrolled(second), "healthy")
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
