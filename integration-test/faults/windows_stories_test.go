//go:build integration

package faults

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// wineStories each name one point for `make test`, and what follows the kill there.
var wineStories = map[string]struct {
	tell         func(*wineTrial)
	sample, then string
}{
	"first run": {firstRunUnderWine, "after script", "reboot"},
	"update":    {updateUnderWine, "after run", "restart"},
	"upgrade":   {upgradeUnderWine, "after install", "reboot"},
	"removal":   {removalUnderWine, "after call delete service", "restart"},
}

// A protected script is on the disk while it runs, and a kill must not leave it there.
func firstRunUnderWine(c *wineTrial) {
	canaries := bed.NewCanaries()
	c.begin()
	c.Send(bed.Settings{Protected: fmt.Sprintf(`
steps:
- {name: driver, shell: cmd, run: "rem %s\nmark", reboot: after}
- {name: after, shell: cmd, run: mark}`, canaries.Secret)})
	c.wantSuccess()
	c.wantMarked("driver", "after")
	if found := canaries.InFiles(c.T, c.Path(wine.Home)); found != nil {
		c.T.Errorf("the protected script is in %q", found)
	}

	owesReboot := false
	for _, line := range c.trace() {
		started := commandLine.MatchString(line)
		if started && owesReboot && strings.HasSuffix(line, "/after") {
			c.T.Error("the second step ran in the boot of the first")
		}
		owesReboot = line != bootLine && (owesReboot || started && strings.HasSuffix(line, "/driver"))
	}
	if ownReboots := c.Reboots(); ownReboots > 1 && !c.reboot || ownReboots > 2 {
		c.T.Errorf("the machine has rebooted %d times", ownReboots)
	}
}

func updateUnderWine(c *wineTrial) {
	const steps = `
steps:
- {name: same, shell: cmd, run: mark}
- {name: edited, write: {'C:\app\%d\app.ini': whole}}
- {name: follows, shell: cmd, run: mark, rerunAfter: edited}
`
	c.Send(bed.Settings{Public: fmt.Sprintf(steps, 1) + "- {name: gate, wait: {}}"})
	c.await(bed.StepWaits("gate"))
	c.begin()
	c.Send(bed.Settings{Public: fmt.Sprintf(steps, 2)})
	c.wantSuccess()
	c.wantMarked("same", "follows", "follows")
	if files := bed.FilesUnder(c.T, c.Path(`C:\app\2`)); !slices.Equal(files, []string{".", "app.ini"}) || c.ReadFile(`C:\app\2\app.ini`) != "whole" {
		c.T.Errorf("the file is not whole, or not alone: %q", files)
	}
	older, err := status.Read(c.StatusPath(0))
	bed.Must(c.T, err)
	bed.WantFailure(c.T, older, failure.Superseded)
}

// The old program is running when the new one takes its place.
func upgradeUnderWine(c *wineTrial) {
	c.Send(bed.Settings{Public: "steps: [{name: before, shell: cmd, run: mark}, {name: gate, wait: {}}, {name: after, shell: cmd, run: mark}]"})
	c.await(bed.StepWaits("gate"))
	c.begin()
	c.Upgrade(wine.FaultyPackage(c.T, "newer"), "1.1.0")
	for got := c.Afterboot("signal", "gate"); got.Code != 0; got = c.Afterboot("signal", "gate") {
		if !c.tend() {
			c.T.Fatalf("afterboot signal: %+v", got)
		}
	}
	c.wantSuccess()
	c.wantMarked("before", "after")
	if !strings.HasSuffix(c.ReadFile(wine.Program), "newer") {
		c.T.Error("the installed program is not the new one")
	}
}

func removalUnderWine(c *wineTrial) {
	c.Send(bed.Settings{Public: "steps: [{name: agent, shell: cmd, run: mark, undo: 'mark agent:undo'}, {name: gate, wait: {}}, {name: never, shell: cmd, run: mark}]"})
	c.await(bed.StepWaits("gate"))
	c.begin()
	c.Remove()
	c.eventually(c.Removed)
	c.wantMarked("agent", "agent:undo")
}
