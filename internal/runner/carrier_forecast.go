package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

// forecastLimit is how long the sources of files and secrets get to answer for a forecast.
const forecastLimit = 30 * time.Second

// RefuseHandOver returns a refusal if a request's carrier is certain to be let go before the result is known.
// It changes nothing. What cannot be foreseen is not refused, and bad settings are left to Submit.
func RefuseHandOver(ctx context.Context, m Machine, req request.Request) *failure.Error {
	opened, err := req.Open()
	if err != nil || joinsRun(m, opened) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, forecastLimit)
	defer cancel()
	cause, advice := certainHandOver(ctx, m, opened.Settings, req)
	if cause == "" {
		return nil
	}
	return failure.New(failure.SettingsInvalid, advice, "%s, so %s would not get the result; nothing was run", cause, req.Carrier.Name)
}

// joinsRun reports whether these very settings are under way. A forecast would be of another run than that.
func joinsRun(m Machine, opened *request.Opened) bool {
	d, err := openDesk(m)
	if err != nil {
		return false
	}
	run, err := d.store.Run()
	return err == nil && !run.Answered && run.Digest == d.store.Key().Sum(opened.Content)
}

// certainHandOver says why there will be a hand-over and what to do about it, or returns no cause.
func certainHandOver(ctx context.Context, m Machine, s *settings.Settings, req request.Request) (cause, advice string) {
	if req.Carrier.HoldsUpRunner {
		return "the run cannot start before the network is online, which waits for this stage of cloud-init", report.Detach
	}
	world, deferred, err := worldForPreview(m, s)
	if err != nil {
		return "", ""
	}
	world.Timestamp = s.Timestamp
	outlook := handOverOutlook{world: world, carrier: req.Carrier.Kind, deferred: deferred, mayReboot: s.MaxReboots > 0}
	for _, name := range slices.Sorted(maps.Keys(world.Records)) {
		if plan.OwesReboot(world.Records[name], world.Boot) && outlook.reboots(settings.RebootAfter) {
			return fmt.Sprintf("step %q is still owed its reboot", name), report.Detach
		}
	}

	j := newJob(m, s, req.Env, true)
	defer j.close()
	quietly := func(fetch.Progress) {}
	steps, err := j.steps(func(file settings.File) ([]byte, error) { return j.fetcher.Read(ctx, file, quietly) })
	if err != nil {
		return "", ""
	}
	if last := slices.IndexFunc(steps, func(step settings.Step) bool { return step.Name == s.ReportSuccessAfter }); last >= 0 {
		steps = steps[:last+1]
	}
	resolve := func(step settings.Step) (plan.Inputs, error) { return j.action(step).Resolve(ctx, true, quietly) }
	return outlook.cause(steps, resolve), report.DetachOrReportEarly
}

// handOverOutlook finds the step at which a carrier will be let go.
type handOverOutlook struct {
	world     plan.World
	carrier   host.CarrierKind
	deferred  bool
	mayReboot bool
}

// reboots reports whether a step that runs with this value is sure of a reboot, rather than of a failure for want of one.
func (o handOverOutlook) reboots(reboot settings.Reboot) bool {
	switch reboot {
	case settings.RebootAfter:
		return o.deferred || o.mayReboot
	case settings.RebootItself:
		return !o.deferred && o.mayReboot
	default:
		return false
	}
}

func (o handOverOutlook) awaitsCarrier(step settings.Step) bool {
	return o.carrier == host.CloudInit && slices.Contains(step.WaitFor, settings.WaitCloudInit)
}

func (o handOverOutlook) neverRan(name string) bool {
	record := o.world.Records[name]
	return record.Done == nil && record.Trying == nil
}

// deciding returns the steps that could bring a hand-over, with those that could set them off.
func (o handOverOutlook) deciding(steps []settings.Step) (deciding []settings.Step) {
	named := map[string]bool{}
	for _, step := range slices.Backward(steps) {
		if !named[step.Name] && !o.reboots(step.Reboot) && !o.awaitsCarrier(step) {
			continue
		}
		deciding = append(deciding, step)
		for _, earlier := range step.RerunAfter {
			named[earlier] = true
		}
	}
	slices.Reverse(deciding)
	return deciding
}

// cause resolves as few steps as it can, since that may download files which the run would download again.
func (o handOverOutlook) cause(steps []settings.Step, resolve func(settings.Step) (plan.Inputs, error)) string {
	steps = o.deciding(steps)
	forecasts := o.world.Forecast(steps, func(step settings.Step) (plan.Inputs, *failure.Error) {
		if o.neverRan(step.Name) {
			return nil, nil // it is due whatever its inputs are
		}
		inputs, err := resolve(step)
		if err != nil {
			return nil, failure.From(err)
		}
		return inputs, nil
	})
	outlooks := map[string]plan.Outlook{}
	for _, forecast := range forecasts {
		outlooks[forecast.Name] = forecast.Outlook
	}
	inDoubt := map[string]bool{} // the forecast supposes that these run
	for _, step := range steps {
		followsDoubt := !o.neverRan(step.Name) && slices.ContainsFunc(step.RerunAfter, func(earlier string) bool { return inDoubt[earlier] })
		runs := outlooks[step.Name] == plan.WillRun
		checks := outlooks[step.Name] == plan.WillCheck
		inDoubt[step.Name] = followsDoubt || checks
		switch {
		case followsDoubt:
		case (runs || checks) && o.awaitsCarrier(step):
			return fmt.Sprintf("step %q waits for cloud-init to finish", step.Name)
		case runs && o.reboots(step.Reboot):
			return fmt.Sprintf("step %q will need a reboot", step.Name)
		}
	}
	return ""
}
