package store

import (
	"context"
	"fmt"
	"time"
)

// nodeLockEvery is how often a list asks whether another is done with the node.
const nodeLockEvery = 20 * time.Millisecond

// NodeLocked calls fn while no other list claims or lets go of the Kubernetes node.
// Unlike Locked it may last for a call to the API server, so it is taken first.
func (h Home) NodeLocked(fn func() error) error {
	lock, err := h.lockFile("node.lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := lock.TryLockContext(context.Background(), nodeLockEvery); err != nil {
		return fmt.Errorf("cannot lock the node's records: %w", err)
	}
	return fn()
}
