package turn

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/store"
)

// Config is what a Keeper works with.
type Config struct {
	State *store.Store
	// VM is this VM's id.
	VM string
	// Wanted is the store that the settings name, or nil, and Limit their maxUnavailable.
	Wanted *Address
	Limit  int
	// Others returns the stores of the other lists that the machine serves, as they are at that moment. It may be nil.
	Others func(context.Context) []Pool
	// Connect does no I/O.
	Connect func(Address) Store
}

// Keeper looks after one list's turns during one pass. It is safe for concurrent use. The caller must close it.
type Keeper struct {
	Config
	stopRenewing func()

	// busy is full for a whole try, so that no renewal follows the write that ends a turn. See alone.
	busy       chan struct{}
	stores     map[string]Store
	firstAsked time.Time

	saving sync.Mutex // is held while the record is written

	mu       sync.Mutex
	record   record
	warnings []string
	// granted has the stores that have given a turn in this pass.
	granted []Pool
}

// Open returns a Keeper, which renews the list's turns in the background.
func Open(config Config) (*Keeper, error) {
	k, err := load(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	resumes := len(k.heldClaims()) > 0
	renewing.Go(func() { k.keepRenewing(ctx, resumes) })
	k.stopRenewing = func() {
		cancel()
		renewing.Wait()
	}
	return k, nil
}

// load returns a Keeper that renews nothing.
func load(config Config) (*Keeper, error) {
	r, err := store.Load[record](config.State, recordName)
	if err != nil {
		return nil, err
	}
	return &Keeper{Config: config, record: r, busy: make(chan struct{}, 1), stores: map[string]Store{}, stopRenewing: func() {}}, nil
}

// Close ends the renewing. The turn stays this machine's.
func (k *Keeper) Close() {
	k.stopRenewing()
	k.busy <- struct{}{}
	defer func() { <-k.busy }()
	for _, s := range k.stores {
		s.Close()
	}
}

// alone makes a try once no other is under way.
func (k *Keeper) alone(ctx context.Context, try func() error) error {
	select {
	case k.busy <- struct{}{}:
		defer func() { <-k.busy }()
		return try()
	case <-ctx.Done():
		return failure.New(failure.TurnsUnavailable, "Check that this machine can reach it.", "the store of the turns did not answer in time")
	}
}

// Has reports whether a store may have an entry of this machine. One that is marked as failed counts, since Succeed removes it.
func (k *Keeper) Has() bool { return len(k.read().Claims) > 0 }

// Use notes that the change of this machine's turn is about to be begun. It does nothing if there is no turn.
func (k *Keeper) Use() error {
	return k.save(func(r *record) {
		for key, c := range r.Claims {
			c.Used = c.Used || k.isWanted(c.Address) || (c.Address.isBorrowed() && c.Known == held)
			r.Claims[key] = c
		}
	})
}

// Warnings names the turns that had to be left in a store that the settings no longer name.
func (k *Keeper) Warnings() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.warnings)
}

func (k *Keeper) warn(warning string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.warnings = append(k.warnings, warning)
}

func (k *Keeper) isWanted(a Address) bool { return k.Wanted != nil && k.Wanted.key() == a.key() }

func (k *Keeper) owner() owner { return ownerOf(k.VM, k.State.Name) }
