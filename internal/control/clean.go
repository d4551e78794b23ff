package control

import (
	"errors"
	"slices"

	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/node"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/turn"
)

// Clean forgets all that some lists have run, so that an image of this machine carries none of it. If one is at work, it forgets nothing.
// It works on damaged state too, and leaves the runner installed and a node's hold and a turn as they are.
func (c Control) Clean(lists ...listname.Name) error {
	for _, name := range lists {
		c.For(name).awaitLastEntry()
	}
	return c.Place.Locked(func() (err error) {
		for _, name := range lists {
			if atWork, err := c.For(name).Place.IsAtWork(); err != nil {
				return err
			} else if atWork {
				return errors.New(name.InCommands("the runner is at work; see `afterboot status`"))
			}
		}
		for _, name := range lists {
			err = errors.Join(err, c.For(name).clean())
		}
		return err
	})
}

func (c Control) clean() error {
	if err := c.endLeftovers(); err != nil {
		return err
	}
	// Forgetting the node would orphan a hold, or have a serving node held and rebooted as a new one.
	// Forgetting a turn would orphan that.
	var carried []func(*store.Store) error
	if s, err := c.open(); err == nil {
		carried = append(carried, node.Carry(s.Store), turn.Carry(s.Store))
		carried = slices.DeleteFunc(carried, func(carry func(*store.Store) error) bool { return carry == nil })
	}
	leftOver, err := store.Drop(c.Machine, c.Place)
	if err != nil {
		return err
	}
	leftOver = errors.Join(leftOver, store.EmptyWorkDirs(c.Machine, c.Place), c.removeLogs())
	if len(carried) == 0 {
		return leftOver
	}
	fresh, err := c.create()
	for _, carry := range carried {
		if err == nil {
			err = carry(fresh)
		}
	}
	return errors.Join(err, leftOver)
}
