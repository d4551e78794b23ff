package handler

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/sirupsen/logrus"

	"github.com/afterboot/afterboot/internal/app"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/runner"
)

// Run is the process that Enable leaves behind. It does the steps, and
// keeps its log and events where the agent that sent them looks for those.
func Run(ctx context.Context, a app.App, version string) error {
	err := a.Run(ctx, func(req request.Request) (logrus.FieldLogger, func()) {
		if req.Agent == nil {
			return openLog(filepath.Join(a.Machine.LogDir(), "runner.log"), "", version, 0)
		}
		log, closeLog := openLog(filepath.Join(req.Agent.LogDir, "runner.log"), req.Agent.EventsDir, version, req.Agent.Sequence)
		return log.WithField("sequence", req.Agent.Sequence), closeLog
	})
	if errors.Is(err, runner.ErrReplaced) {
		return a.Machine.BecomeInstalled()
	}
	return err
}
