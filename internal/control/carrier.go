package control

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/report"
)

// answerWait is how long cloud-init is kept for something that a later line of its own script may have to bring about.
const answerWait = 10 * time.Second

// Carry follows a request for a carrier, until it is final or should go on without that.
// The reason for such a hand-over is "" if there is none.
func (c Control) Carry(ctx context.Context, id int, carrier host.Carrier, show func(report.Report)) (r report.Report, why report.HandOver, err error) {
	began := time.Now()
	moved := began
	r, err = c.Follow(ctx, id, func(r report.Report) bool {
		show(r)
		if r.Awaits != report.AwaitsOthers {
			moved = time.Now()
		}
		why = handOver(carrier, r, time.Since(began), time.Since(moved))
		return why != ""
	})
	if r.State == report.Stopped && carrier.Kind == host.CloudInit && err == nil {
		why = report.BeforeNetwork // the runner's service is ordered after cloud-init's early stages
	}
	return r, why, err
}

// handOver decides whether to let a carrier go. Stalled is how long the run has been waiting for others.
func handOver(c host.Carrier, r report.Report, waited, stalled time.Duration) report.HandOver {
	switch underCloudInit := c.Kind == host.CloudInit; {
	case r.SuccessAfter != "" && r.State != report.Succeeded:
		return report.AfterSuccess
	case r.State == report.Rebooting:
		return report.BeforeReboot
	case r.State != report.Running:
		return ""
	case r.Awaits == report.AwaitsProvisioning:
		return report.BeforeReboot
	case underCloudInit && (r.Awaits == report.AwaitsCloudInit || stalled >= answerWait):
		return report.BeforeWait
	case waited >= c.Patience:
		return report.BeforeLimit
	}
	return ""
}
