//go:build integration

package early

import (
	"bytes"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wireserver"
	"github.com/afterboot/afterboot/internal/sim"
)

func TestEarlyStartRunsTheSettingsThatTheAgentWould(t *testing.T) {
	t.Parallel()
	for name, publish := range map[string]func(v *earlyVM){
		"FastTrack is newer": func(v *earlyVM) {
			v.Send(bed.Marking("stale"))
			v.sendFast(bed.Marking("current"))
		},
		"only FastTrack has the extension": func(v *earlyVM) { v.sendFast(bed.Marking("current")) },
		"the plugin has no vmSettings": func(v *earlyVM) {
			v.Platform.SetPlugin("")
			v.Send(bed.Marking("current"))
		},
		"the plugin is too old": func(v *earlyVM) {
			v.Platform.SetPlugin(wireserver.OldPlugin)
			v.Send(bed.Marking("current"))
			v.Platform.SetFastTrack(wireserver.Goal{})
		},
		"the plugin has a stale answer from Fabric": func(v *earlyVM) {
			v.Send(bed.Marking("stale"))
			stale := v.Goal
			v.Send(bed.Marking("current"))
			v.Platform.SetStale(stale)
		},
		"the plugin stays broken": func(v *earlyVM) {
			v.Send(bed.Marking("current"))
			v.Platform.Break(wireserver.VMSettings, wireserver.Fault{Status: http.StatusBadGateway})
		},
		"the plugin fails at first": func(v *earlyVM) {
			v.Send(bed.Marking("stale"))
			v.sendFast(bed.Marking("current"))
			v.Platform.Break(wireserver.VMSettings, wireserver.Fault{Status: http.StatusBadGateway, Times: 2})
		},
		"the plugin wants the goal state read again": func(v *earlyVM) {
			v.Send(bed.Marking("stale"))
			v.sendFast(bed.Marking("current"))
			v.Platform.Break(wireserver.VMSettings, wireserver.Fault{Status: http.StatusGone, Times: 2})
		},
		"another extension has settings too": func(v *earlyVM) {
			v.Goal.Neighbour = bed.Settings{Protected: "commandToExecute: mark neighbour"}.File(v.T, v.Platform.Tenant)
			v.Send(bed.Marking("current"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newEarlyVM(t)
			publish(v)
			v.earlyToItsEnd()
			v.WantMarks("current")
		})
	}
}

func TestEarlyStartWaitsForAnAddressThatIsNotYetReachable(t *testing.T) {
	t.Parallel()
	v := newOfflineEarlyVM(t)
	v.Send(bed.Marking("ran"))
	v.early()
	v.awaitLog("waiting for the platform", "connection refused")
	v.Platform.Listen()
	v.AwaitMarks("ran")
}

func TestEarlyStartAsksNoSoonerThanAThrottlingPlatformSays(t *testing.T) {
	t.Parallel()
	for resource, fault := range map[wireserver.Resource]wireserver.Fault{
		wireserver.GoalState:    {Status: http.StatusForbidden},
		wireserver.VMSettings:   {Status: http.StatusTooManyRequests, RetryAfter: "1"},
		wireserver.Certificates: {Status: http.StatusServiceUnavailable, RetryAfter: "1"},
	} {
		t.Run(filepath.Base(string(resource)), func(t *testing.T) {
			t.Parallel()
			v := newEarlyVM(t)
			v.Send(bed.Marking("stale"))
			v.sendFast(bed.Marking("current"))
			fault.Times = 1
			v.Platform.Break(resource, fault)
			v.early()
			v.AwaitMarks("current")
			// A lower bound, which no load on the machine can break.
			if asked := v.Platform.Requests(resource); asked[1].Time.Sub(asked[0].Time) < time.Second {
				t.Errorf("it asked again after %v", asked[1].Time.Sub(asked[0].Time))
			}
		})
	}
}

func TestEarlyStartFetchesBothAgainWhenTheCertificateDoesNotMatch(t *testing.T) {
	t.Parallel()
	for name, mend := range map[string]func(v *earlyVM, other *sim.Tenant){
		"the certificate catches up": func(v *earlyVM, other *sim.Tenant) { v.Platform.Rotate(other) },
		"the settings catch up":      func(v *earlyVM, _ *sim.Tenant) { v.sendFast(bed.Marking("ran")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newEarlyVM(t)
			other, err := sim.NewTenant()
			bed.Must(t, err)
			v.Goal.Sequence, v.Goal.Settings = 0, bed.Marking("ran").File(t, other)
			v.Platform.SetFastTrack(v.Goal)
			v.early()
			v.awaitLog("waiting for the platform", other.Thumbprint())
			v.WantMarks()
			mend(v, other)
			v.AwaitMarks("ran")
		})
	}
}

func TestEarlyStartLeavesToTheAgentWhatItMustNotRun(t *testing.T) {
	t.Parallel()
	obstacles := map[string]func(v *earlyVM){
		"on hold":                     func(v *earlyVM) { v.Goal.OnHold = true },
		"waits for another extension": func(v *earlyVM) { v.Goal.DependsOn = true },
		"is not enabled":              func(v *earlyVM) { v.Goal.State = wireserver.Removed },
		"is not among": func(v *earlyVM) {
			v.Goal.State, v.Goal.Neighbour = "", bed.Marking("neighbour").File(v.T, v.Platform.Tenant)
		},
	}
	for reason, obstruct := range obstacles {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			v := newEarlyVM(t)
			free := v.Goal
			obstruct(v)
			for _, send := range []func(bed.Settings){v.Send, v.sendFast} {
				bed.Must(t, os.RemoveAll(v.Machine.Path(earlyLog)))
				send(bed.Marking("ran"))
				v.earlyToItsEnd()
				v.awaitLog("leaves the settings to the guest agent", reason)
				v.WantMarks()
			}

			free.Sequence, free.Settings = v.Goal.Sequence, v.Goal.Settings
			v.Goal = free
			v.joinAndSucceed("ran")
		})
	}
}

func TestEarlyStartTakesTheExtensionThatItIsToldOf(t *testing.T) {
	t.Parallel()
	v := newEarlyVM(t)
	v.Goal.Neighbour = bed.Marking("named").File(t, v.Platform.Tenant)
	v.sendFast(bed.Marking("default"))
	v.early("--extension", wireserver.Neighbour)
	v.AwaitIdle(0)
	v.WantMarks("named")
}

func TestEarlyStartOnlyReadsAndOnlyWhatItNeeds(t *testing.T) {
	t.Parallel()
	v := newEarlyVM(t)
	v.Send(bed.Settings{Public: "steps: [{name: only, run: mark}]"})
	v.earlyToItsEnd()
	v.WantMarks("only")

	// With no protected settings, there is no call for certificates.
	needed := []wireserver.Resource{wireserver.GoalState, wireserver.VMSettings, wireserver.ExtensionsConfig, wireserver.Artifact}
	for _, request := range v.Platform.Requests() {
		if request.Method != http.MethodGet || !slices.Contains(needed, request.Resource) {
			t.Errorf("it sent %s %s", request.Method, request.Resource)
		}
	}
}

func TestEarlyStartLeavesNoKeyOrSecretOnDisk(t *testing.T) {
	t.Parallel()
	v, c := newEarlyVM(t), bed.NewCanaries()
	c.WatchArguments(t)
	v.sendFast(bed.Settings{
		Protected: "secrets: {TOKEN: " + c.Secret + "}",
		Public:    `steps: [{name: only, run: 'test -n "$TOKEN"; echo "$TOKEN"; mark; hold', secrets: [TOKEN]}]`,
	})
	keys := t.TempDir()
	bed.Must(t, v.Platform.Tenant.WriteFiles(keys))
	text, err := os.ReadFile(filepath.Join(keys, v.Platform.Tenant.Thumbprint()+".prv"))
	bed.Must(t, err)
	key, _ := pem.Decode(text)
	wantNone := func() {
		t.Helper()
		if found := c.InFiles(t, v.Machine.Root); len(found) > 0 {
			t.Errorf("the secret is in %q", found)
		}
		for _, path := range bed.FilesUnder(t, v.Machine.Root) {
			data, _ := os.ReadFile(v.Machine.Path(path)) // folders have none
			anyKey := bytes.Contains(data, []byte("PRIVATE KEY-----")) && !bytes.HasPrefix(data, []byte("\x7fELF"))
			if anyKey || bytes.Contains(data, key.Bytes[len(key.Bytes)-64:]) {
				t.Errorf("a key is in %s", path)
			}
		}
	}

	v.early()
	v.AwaitMarks("only")
	wantNone()
	v.Release()
	v.AwaitIdle(0)
	wantNone()
}
