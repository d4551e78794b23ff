package runner

import (
	"context"
	"strconv"

	"github.com/afterboot/afterboot/internal/azure/upload"
	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/settings"
)

// openOutbox returns what sends a request's logs to outputUri, if there is one.
func (j job) openOutbox(store *checkpoint.Store, req request.Request) (*upload.Outbox, error) {
	config := upload.Config{Store: store, StateDir: j.machine.StateDir(), Folder: "apply-" + strconv.Itoa(req.ID)}
	if sequence, has := req.Sequence(); has {
		config.Folder = strconv.Itoa(sequence)
	}
	if j.settings.OutputURI != "" {
		vm, _ := j.machine.VMID() // read once already, to open the state
		config.Put = (&upload.Container{URI: j.settings.OutputURI, Fetcher: j.fetcher, Metadata: j.metadata, VMID: vm}).Put
	}
	return upload.Open(config)
}

func (j job) logLimit() output.Limit {
	if j.settings.OutputURI != "" {
		return output.ForUpload
	}
	return output.Usual
}

// uploadRefusal gives a step that failed before it could start a log that says why, as that too should outlive the VM.
func (p *pass) uploadRefusal(s settings.Step) error {
	record := p.world.Records[s.Name]
	if p.settings.OutputURI == "" || record.Attempt > 0 {
		return nil
	}
	if err := p.clearLogs(s.Name); err != nil {
		return err
	}
	return p.logged(s, func(attempt step.Attempt) error {
		return output.Say(attempt.Stdout, report.Explain(record.Failure)+"\n")
	})
}

// finishUploads comes before a reboot and before a final status, after which the VM may be deleted.
func (p *pass) finishUploads(ctx context.Context) {
	if p.outbox.Busy() {
		p.board.enter("", "uploading the logs")
	}
	p.outbox.Finish(ctx)
}
