package sim

import (
	"slices"
	"sync"
)

// Journal keeps the requests that a stand-in has answered. Each is in it before the client
// has the answer.
type Journal[T any] struct {
	mu       sync.Mutex
	requests []T
	observer func(T)
}

// Requests lists what has been asked so far, oldest first.
func (j *Journal[T]) Requests() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.requests)
}

// Observe has each later request passed to observer, which delays the answer until it returns.
func (j *Journal[T]) Observe(observer func(T)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.observer = observer
}

// Record adds a request.
func (j *Journal[T]) Record(request T) {
	j.mu.Lock()
	j.requests = append(j.requests, request)
	observer := j.observer
	j.mu.Unlock()
	if observer != nil {
		observer(request)
	}
}
