package wait

import (
	"fmt"
	"sync"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/step"
)

// task is a part of a wait that can meet an obstacle. An earlier one's is the more pressing.
type task int

const (
	describing task = iota
	listening
	notifying
	polling
	tasks
)

// teller gives the ways of a wait one voice, in the status and in the step's output.
type teller struct {
	attempt  step.Attempt
	activity func() string

	mu        sync.Mutex
	obstacles [tasks]error
}

// say writes to the step's output. What it quotes must hold no secret.
func (t *teller) say(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = output.Say(t.attempt.Stdout, fmt.Sprintf(format+"\n", args...)) // the wait goes on without its log
}

// report sets a task's obstacle, or clears it, and tells how the wait stands.
func (t *teller) report(of task, why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.obstacles[of] = why
	t.attempt.Tell(t.activity(), t.combined())
}

func (t *teller) obstacle() *failure.Error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.combined()
}

// combined returns the most pressing obstacle, with the others as its detail.
func (t *teller) combined() (all *failure.Error) {
	for _, obstacle := range t.obstacles {
		if obstacle == nil {
			continue
		}
		if why := failure.From(obstacle); all == nil {
			all = new(*why)
		} else {
			all = failure.New(all.Code, all.Advice, "%s\nAlso (%s): %s. %s", all, why.Code, why, why.Advice)
		}
	}
	return all
}
