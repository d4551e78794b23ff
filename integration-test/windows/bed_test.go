//go:build integration

package windows

import (
	"errors"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
)

// The other tests rest on this: that the VM is shut in, tells the truth about exit codes, and really reboots.
func TestTheVMIsShutInAndARebootEndsItsProcessesButKeepsItsRegistry(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t, `TOOLS=C:\a "b"`)
	got := v.Start(wine.CmdLine(`echo %AFTERBOOT_METADATA_ENDPOINT% %TOOLS%& (if exist Z:\etc echo Z:) & exit 3010`))()
	if got.Code != 3010 || !strings.HasPrefix(got.Output, "http://127.0.0.1:") || !strings.HasSuffix(got.Output, ` C:\a "b"`+"\r\n") {
		t.Errorf("got %+v", got)
	}

	held := v.Start(wine.CmdLine("mark before && hold"))
	v.AwaitMarks("before")
	bed.Eventually(t, func() error {
		if v.Processes("hold") == nil {
			return errors.New("the program is not among the processes")
		}
		return nil
	})
	v.SetValue(`Software\Contoso`, "Colour", "blue")
	v.RefuseReboots()
	if got := v.Run("shutdown", "/r"); got.Code != 5 || v.RebootAsked() {
		t.Errorf("a reboot was not refused: %+v", got)
	}
	v.AllowReboots()
	v.Run("shutdown", "/r")
	if got := held(); got.Code != wine.CutOff {
		t.Errorf("the reboot did not end a program: %+v", got)
	}
	if colour, _ := v.Value(`Software\Contoso`, "Colour"); colour != "blue" || v.Reboots() != 1 || v.Processes("hold") != nil {
		t.Errorf("after %d reboots the value is %q, and %v are running", v.Reboots(), colour, v.Processes("hold"))
	}
	bed.Must(t, v.Idle())
}
