package report

import (
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// This file has Custom Script's own messages, to the letter, since tools parse them.

// command returns the row of Custom Script's command, or an empty one. Any before it is an undo.
func (r Report) command() Step {
	if len(r.Steps) == 0 {
		return Step{}
	}
	return r.Steps[len(r.Steps)-1]
}

func (r Report) customScriptText() string {
	streams := ""
	if command := r.command(); command.Attempt > 0 {
		streams = "\n[stdout]\n" + command.Output + "\n[stderr]\n" + command.Stderr
	}
	switch {
	case r.State == Succeeded:
		return "Enable succeeded: " + streams
	case r.State == Failed && r.Failure.Code == failure.CommandFailed:
		return "Enable failed: " + r.Failure.Cause + streams
	case r.State == Failed:
		return "Enable failed: " + Explain(r.Failure) + streams
	case r.Obstacle != nil:
		return "Enable in progress: " + causeAndAdvice(r.Obstacle)
	case r.Node != nil && r.Node.Obstacle != nil:
		return "Enable in progress: " + causeAndAdvice(r.Node.Obstacle)
	}
	return "Enable in progress"
}

// streams returns the substatuses that scripts look for, by name or as the first two. Both succeed whatever the command did.
func (r Report) streams() []status.Substatus {
	return []status.Substatus{
		{Name: "StdOut", State: status.Success, Message: r.command().Output},
		{Name: "StdErr", State: status.Success, Message: r.command().Stderr},
	}
}

// textBesideStreams is the message of a status that has the streams as substatuses.
func (r Report) textBesideStreams() string {
	const finished = "Command execution finished"
	switch command := r.command(); {
	case r.State == Succeeded:
		return finished
	case r.State != Failed:
		return r.customScriptText()
	case r.Failure.Code != failure.CommandFailed || !r.StoppedAt(command):
		return "Enable failed: " + Explain(r.Failure)
	case strings.TrimSpace(command.Stderr) == "":
		return finished + ", but failed because " + r.Failure.Cause
	default:
		return finished + ", but failed because " + r.Failure.Cause + ". The command had an error output of: '" + command.Stderr + "'"
	}
}
