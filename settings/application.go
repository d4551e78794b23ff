package settings

import "fmt"

// ApplicationReboots is how many reboots the manager of VM Applications follows. After one more it reports a failure.
const ApplicationReboots = 2

// ApplicationWarnings adds to [Settings.Warnings] for steps that a VM Application carries.
func (s *Settings) ApplicationWarnings(steps []Step) []string {
	reboots := 0
	for _, step := range steps {
		if step.Reboot == RebootAfter || step.Reboot == RebootItself || step.Reboot == RebootIfRequired {
			reboots++
		}
		if step.Name == s.ReportSuccessAfter {
			break
		}
	}
	if min(reboots, s.MaxReboots) <= ApplicationReboots {
		return nil
	}
	return []string{fmt.Sprintf("%d steps may reboot, and after more than %d reboots Azure shows a VM Application as failed although its steps go on; "+
		"let steps share a reboot, or name an earlier step in reportSuccessAfter", reboots, ApplicationReboots)}
}
