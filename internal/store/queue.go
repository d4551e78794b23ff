package store

import (
	"maps"
	"reflect"

	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/reserve"
)

const (
	queueRecord = "queue"
	listRecord  = "list"
)

// Queue returns the state of the requests.
func (s *Store) Queue() (lifecycle.Queue, error) { return Load[lifecycle.Queue](s, queueRecord) }

// WithQueue calls fn under the lock, with the queue as it is then.
func (s *Store) WithQueue(fn func(lifecycle.Queue) error) error {
	return s.Locked(func() error {
		q, err := s.Queue()
		if err != nil {
			return err
		}
		return fn(q)
	})
}

// Apply saves the queue that follows from some events, in one move with another change, which may be nil.
// It returns that queue, and the requests whose status is now to be written. The caller must have the lock.
func (s *Store) Apply(with Change, events ...lifecycle.Event) (q lifecycle.Queue, tell []*lifecycle.Record, err error) {
	before, err := s.Queue()
	if err != nil {
		return before, nil, err
	}
	q, tell = lifecycle.Next(before, events...)
	if s.AwaitsMigration() {
		return q, tell, s.postpone(q, events)
	}

	change := Change{}
	if !reflect.DeepEqual(before, q) {
		Put(change, queueRecord, q)
	}
	maps.Copy(change, with)
	need := reserve.Notable
	if q.HasUntold() || before.HasUntold() {
		need = reserve.Vital
	}
	if err := s.commit(change, need); err != nil {
		return before, nil, err
	}
	return q, tell, nil
}

// encryptedList is the content of stepsFrom, kept so that one request has one list and a boot needs no network.
// It may hold SAS URLs, so it is encrypted under the settings that led to it.
type encryptedList struct {
	Request int    `json:"request"`
	Content []byte `json:"sealed"`
}

// KeepList returns the change that stores a request's stepsFrom list. Content is that of its opened settings.
func (s *Store) KeepList(request int, content string, list []byte) Change {
	if list == nil {
		return Change{listRecord: nil}
	}
	change := Change{}
	Put(change, listRecord, encryptedList{request, s.Key().Encrypt(content, list)})
	return change
}

// List returns what KeepList has stored for this request, or nil.
func (s *Store) List(request int, content string) ([]byte, error) {
	kept, err := Load[encryptedList](s, listRecord)
	if err != nil || kept.Request != request {
		return nil, err
	}
	list, _ := s.Key().Decrypt(content, kept.Content) // it is nil if other settings have encrypted it
	return list, nil
}
