package runner

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
)

// installation is what tells a VM that was made from a backup from one that was made from an image.
type installation interface {
	NoteInstallation(note string)
	MadeFromImage(note string, stateBegan time.Time) bool
	UnmarkAgentFolder() error
}

func installationNote(m Machine) string {
	return filepath.Join(checkpointDir(m), checkpoint.InstallationNote)
}

// takeOverDisk deals with state that another VM has left on this one's disk. It drops an image's, and returns
// ErrNothingYet. Of a backup's it inherits the steps' records and keeps their folders. It must be called while locked.
func takeOverDisk(m Machine) (desk, error) {
	began, found := checkpoint.Began(checkpointDir(m))
	if !found || m.MadeFromImage(installationNote(m), began) {
		if _, err := dropState(m); err != nil {
			return desk{}, err
		}
		if found {
			_ = emptyWorkDirs(m) // a folder that cannot go is only left over
		}
		return desk{}, ErrNothingYet
	}
	vm, err := m.VMID()
	if err != nil {
		return desk{}, err
	}
	store, err := checkpoint.Inherit(checkpointDir(m), vm)
	return desk{m, store}, err
}

// claimDesk is openDesk for those who may change the state. It must be called while locked.
func claimDesk(m Machine) (desk, error) {
	d, err := openDesk(m)
	if errors.Is(err, ErrNothingYet) {
		d, err = takeOverDisk(m)
	}
	if err == nil {
		m.NoteInstallation(installationNote(m))
	}
	return d, err
}

// ErrNothingToAdopt means that the state is this VM's own already.
var ErrNothingToAdopt = errors.New("there is no other VM's state to adopt")

// Adopt makes the state that came with a backup this VM's own, so that finished steps stay finished.
// If a request has stopped for that, it goes on, and Adopt returns its ID. Otherwise that is zero.
func Adopt(ctx context.Context, m Machine) (id int, err error) {
	var d desk
	err = locked(m, func() error {
		if d, err = claimDesk(m); err != nil {
			return err
		}
		s, err := d.situation()
		if err != nil {
			return err
		}
		_, inherited, err := d.store.StepsAndInherited()
		if err != nil {
			return err
		}
		stopped := s.run.Failure != nil && s.run.Failure.Code == failure.StateRestored
		switch {
		case len(inherited) == 0 && !stopped:
			return ErrNothingToAdopt
		case s.run.Active:
			return errors.New("a run is under way; wait for it with `afterboot status --wait`")
		}
		if err := d.store.Adopt(); err != nil || !stopped {
			return err
		}
		r, err := d.report()
		if err != nil {
			return err
		}
		id = r.Request
		s.queue.join(&r)
		if err := checkpoint.Save(d.store, queueRecord, s.queue); err != nil {
			return err
		}
		return d.publish(&s.queue, r)
	})
	if err != nil {
		return 0, err
	}
	return id, d.wake(ctx)
}
