package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/step/command"
)

// Remove stops the runner and its step, and takes all of Afterboot off the machine and its Node. What steps did stays.
func Remove(ctx context.Context, m Machine, cluster Cluster) error {
	if err := m.Uninstall(); err != nil {
		return err
	}
	lock := runnerLock(m)
	defer lock.Close()
	if err := displaceRunner(ctx, m, lock); err != nil {
		return fmt.Errorf("cannot stop the runner: %w", err)
	}
	endLeftovers(m)
	stillHeld := liftHolds(m, cluster)
	_, err := dropState(m)
	return errors.Join(stillHeld, err, m.UnmarkAgentFolder(), removeStateDir(m), m.RemoveTree(m.RunDir()))
}

// removeStateDir leaves only what scripts wrote into their folders, if they did.
func removeStateDir(m Machine) error {
	err := command.Vacate(m, workDir(m))
	entries, _ := os.ReadDir(m.StateDir())
	for _, entry := range entries {
		if path := filepath.Join(m.StateDir(), entry.Name()); path != workDir(m) {
			err = errors.Join(err, m.RemoveTree(path))
		}
	}
	_ = os.Remove(m.StateDir()) // unless that is left
	return err
}

// Uninstall is Remove, with the logs, for a machine that has no extension to remove.
func Uninstall(ctx context.Context, m Machine, cluster Cluster) error {
	if d, err := openDesk(m); err == nil { // damaged state is removed too
		q, _ := d.queue()
		requests := []*request.Request{q.Current, q.latest()}
		if q.Displaced != nil {
			requests = append(requests, &q.Displaced.Request)
		}
		if slices.ContainsFunc(requests, (*request.Request).FromInstalledExtension) {
			return errors.New("the Afterboot extension is on this VM, and would run every step again; remove the extension instead")
		}
	}
	return errors.Join(Remove(ctx, m, cluster), m.RemoveTree(m.LogDir()))
}

// Clean forgets all that has run, so that an image of this machine carries none of it.
// It works on damaged state too, and leaves the runner installed and a node's hold as it is.
func Clean(m Machine) error {
	return locked(m, func() error {
		if up, err := runnerIsUp(m); err != nil {
			return err
		} else if up {
			return errors.New("the runner is at work; see `afterboot status`")
		}
		endLeftovers(m)
		restore := rememberNode(m)
		leftOver, err := dropState(m)
		if err == nil {
			leftOver = errors.Join(leftOver, emptyWorkDirs(m))
			err = restore()
		}
		return errors.Join(err, leftOver, m.RemoveTree(m.LogDir()))
	})
}

// displaceRunner ends the runner and takes its lock, so that one which is only just starting finds it taken.
func displaceRunner(ctx context.Context, m Machine, lock *flock.Flock) error {
	var asked int
	return poll(ctx, tick/4, time.Minute, func() (taken bool, err error) {
		err = locked(m, func() error {
			if taken, err = claim(m, lock); taken {
				return nil // a disk too full for the note must not keep a removal from freeing it
			} else if err != nil {
				return err
			}
			text, err := os.ReadFile(pidFile(m)) // true while the lock is held
			if err != nil {
				return err
			}
			pid, err := strconv.Atoi(string(text))
			if err != nil || pid == asked {
				return err
			}
			asked = pid
			return m.Terminate(pid)
		})
		return taken, err
	})
}
