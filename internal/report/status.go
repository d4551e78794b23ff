package report

import (
	"fmt"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// Status returns the report as the guest agent takes it.
func (r Report) Status() status.Status {
	s := status.Status{Operation: "Enable", State: agentState(r.State), Message: r.Headline()}
	if r.Failure != nil {
		s.Code = int(r.Failure.Code)
	}
	for _, step := range r.Steps {
		sub := status.Substatus{Name: step.Name, State: agentState(step.State), Message: step.Summary() + onNewLine(step.Details())}
		stoppedHere := r.StoppedAt(step)
		switch {
		case step.State == Failed:
			sub.Code = int(step.Failure.Code)
			if !stoppedHere {
				sub.State = status.Warning
			}
		case step.Drift != nil:
			sub.State = status.Warning
			sub.Code = int(step.Drift.Code)
		case r.State.Final() && !step.State.Final():
			sub.State = status.Warning // it will not be reached, so it is not transitioning
		}
		if !r.CustomScript {
			sub.Message += onNewLine(step.Output)
			if stoppedHere {
				s.Message += onNewLine(step.Output) // the portal and Terraform show only this message
			}
		} else { // its own text has no place for advice or warnings
			if stoppedHere && r.Failure.Code == failure.CommandFailed {
				sub.Message += onNewLine(r.Failure.Advice)
			}
			sub.Message += onNewLine(strings.Join(r.warnings(), "\n"))
		}
		s.Substatus = append(s.Substatus, sub)
	}
	if r.Streams {
		s.Message = r.textBesideStreams()
		s.Substatus = append(r.streams(), s.Substatus...)
	} else if r.CustomScript {
		s.Message = r.customScriptText()
	}
	if r.Overdue != 0 && !r.State.Final() {
		s.State = status.Error
		s.Code = int(r.Overdue)
		s.Message = fmt.Sprintf("Not finished in time for Azure (%s). The run goes on, and this status follows it. %s", r.Overdue, s.Message)
	}
	if r.SuccessAfter != "" && r.State != Succeeded {
		s.State, s.Code = status.Success, 0
		s.Message = fmt.Sprintf("Succeeded as far as step %q, which reportSuccessAfter names. Since then: %s", r.SuccessAfter, s.Message)
	}
	return s
}

func agentState(state State) status.State {
	switch state {
	case Succeeded, Skipped:
		return status.Success
	case Failed:
		return status.Error
	default:
		return status.Transitioning
	}
}

func onNewLine(output string) string {
	if output = strings.TrimRight(output, "\n"); output != "" {
		return "\n" + output
	}
	return ""
}
