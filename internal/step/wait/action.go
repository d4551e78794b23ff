// Package wait is the kind of step that ends when a person or an outside system answers.
package wait

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// Action waits for one step's answer.
type Action struct {
	Book     Book
	Step     settings.Step
	Secrets  *vault.Secrets
	Fetcher  *fetch.Fetcher
	Web      *web.Client
	Metadata *identity.Service
	// VMID stands for the machine where there is no metadata service.
	VMID string

	pause func(context.Context, time.Duration) // between tries; nil to sleep
}

// Kind implements step.Action. A wait does not outlast its request, since an approval is for one configuration.
func (Action) Kind() plan.Kind { return plan.Kind{Interruptible: true, EndsAtDeadline: true} }

// Finished implements step.Finisher. An answer that the step did not use must not meet a later wait.
func (a Action) Finished(request int) error { return a.Book.Skip(a.Step.Name, request) }

// Resolve implements step.Action. A wait depends on whom it asks, and not on how it is let in:
// a rotated secret, SAS or token in a query repeats nothing.
func (a Action) Resolve(context.Context, bool, func(fetch.Progress)) (plan.Inputs, error) {
	anyWait := entry{ID: "waitId", Node: Node{VMID: "vmId", VMName: "vmName"}}
	asked := []string{"", anyWait.shownPollURL(a.Step.Wait.Poll)}
	if a.Step.Wait.Notify != "" {
		asked[0] = trust.Display(a.Step.Wait.Notify)
	}
	return plan.Inputs{"wait": asked}, nil
}

// Prepare implements step.Action. A wait has no files, but its secret may have to be read.
func (a Action) Prepare(ctx context.Context, progress func(fetch.Progress)) error {
	_, err := a.Secrets.Value(ctx, a.Step.Wait.SigningSecret, progress)
	return err
}

// Run implements step.Action. It goes on with the wait that has the attempt's serial, or begins it.
func (a Action) Run(ctx context.Context, attempt step.Attempt) error {
	p, err := a.Book.update(a.Step.Name, func(p *page) error {
		p.turnTo(attempt.Request, attempt.Serial)
		p.Wait.Expires = time.Time{}
		if a.Step.Timeout > 0 {
			p.Wait.Expires = p.Wait.Started.Add(time.Duration(a.Step.Timeout))
		}
		return nil
	})
	if err != nil {
		return err
	}
	w := newWaiter(a, attempt, p.Wait)
	if p.Wait.isOpen() {
		if err := w.await(ctx); err != nil {
			return err
		}
	}
	return w.outcome()
}
