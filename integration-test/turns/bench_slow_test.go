//go:build integration && slow

package turns

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host/linux"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/sim"
	state "github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/turn"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// The crowd comes faster than it is served, so that most of it waits at once.
const (
	benchLimit    = 5
	benchArrivals = 20 * time.Second
	benchWork     = time.Second / 2
)

// BenchmarkContenders counts the requests of real Keepers, each with a connection of its own, until all have had a turn.
func BenchmarkContenders(b *testing.B) {
	for _, kind := range []struct {
		name string
		open func(*testing.B) func() turn.Store
	}{{"blob", blobClients}, {"configMap", configMapClients}} {
		for _, size := range []int{250, 1000} {
			b.Run(fmt.Sprint(kind.name, "/", size), func(b *testing.B) {
				connect := kind.open(b)
				for b.Loop() {
					contend(b, size, connect)
				}
			})
		}
	}
}

func noAuthorities() (string, []string) { return "", nil }

func blobClients(b *testing.B) func() turn.Store {
	server, identities := newBlob(b).azurite, httptest.NewServer(sim.NewMetadata())
	b.Cleanup(identities.Close)
	getenv := func(name string) string {
		return map[string]string{"AFTERBOOT_METADATA_ENDPOINT": identities.URL}[name]
	}
	s := &settings.Settings{CACertificates: []string{string(server.Authority.PEM())}}
	address := turn.Address{Blob: server.URL() + "/" + blobName, StorageEndpoints: []string{server.Origin}}
	metadata := identity.NewService(getenv)
	return func() turn.Store {
		client := web.Outside(s, getenv, noAuthorities)
		b.Cleanup(client.Close)
		return turn.BlobStore(address, fetch.New(fetch.Config{Machine: linux.New(nil), Settings: s, Web: client, Metadata: metadata}), metadata)
	}
}

type noKubelet struct{}

func (noKubelet) KubeletCommand() []string     { return nil }
func (noKubelet) Kubeconfigs() []string        { return nil }
func (noKubelet) CheckKubeconfig(string) error { return nil }

func configMapClients(b *testing.B) func() turn.Store {
	address := turn.Address{ConfigMap: newConfigMap(b).namespace + "/gpu-pool", Kubeconfig: "/kubeconfig"}
	return func() turn.Store {
		m := cluster.NewMember(b, b.TempDir())
		m.Write(address.Kubeconfig, m.Kubelet.Kubeconfig())
		return turn.ConfigMapStore(address, kube.Config{
			Path:    func(path string) string { return filepath.Join(m.Root, path) },
			Kubelet: noKubelet{}, Getenv: func(string) string { return "" }, Authorities: noAuthorities,
		})
	}
}

// tally is what a whole crowd has asked of its store.
type tally struct {
	reads, writes, conflicts, troubles atomic.Int64
	// polls are the reads after which a machine paused, since no turn was free.
	polls  atomic.Int64
	waited atomic.Int64
}

type counted struct {
	turn.Store
	*tally
}

func (c counted) Read(ctx context.Context) (turn.Version, error) {
	c.reads.Add(1)
	return c.Store.Read(ctx)
}

func (c counted) Replace(ctx context.Context, tag string, content []byte) error {
	err := c.Store.Replace(ctx, tag, content)
	if errors.Is(err, turn.ErrConflict) {
		c.conflicts.Add(1)
	} else {
		c.writes.Add(1)
	}
	return err
}

func (y *tally) blocked(why *failure.Error) {
	if why.Code == failure.TurnPending {
		y.polls.Add(1)
	} else {
		y.troubles.Add(1)
	}
}

// gauge knows how many are somewhere, and the most that there were.
type gauge struct {
	sync.Mutex
	now, most int
}

func (g *gauge) add(n int) {
	g.Lock()
	defer g.Unlock()
	g.now += n
	g.most = max(g.most, g.now)
}

func newContender(b *testing.B, id string, s turn.Store) *turn.Keeper {
	dir := b.TempDir()
	own, err := state.Create(state.Place{StateDir: dir, RunDir: dir}, id)
	bed.Must(b, err)
	k, err := turn.Open(turn.Config{State: own, VM: id, Wanted: &turn.Address{}, Limit: benchLimit, Connect: func(turn.Address) turn.Store { return s }})
	bed.Must(b, err)
	return k
}

func contend(b *testing.B, size int, connect func() turn.Store) {
	y := &tally{}
	var keepers []*turn.Keeper
	for i := range size {
		keepers = append(keepers, newContender(b, fmt.Sprintf("%036d", i), counted{connect(), y}))
	}
	change := turn.Change{Steps: "0123456789ab"}
	var crowd sync.WaitGroup
	var waiting, working gauge
	for _, k := range keepers {
		crowd.Go(func() {
			defer k.Close()
			time.Sleep(rand.N(benchArrivals))
			came := time.Now()
			waiting.add(1)
			err := k.Await(b.Context(), change, turn.Need{Own: true}, y.blocked)
			waiting.add(-1)
			y.waited.Add(int64(time.Since(came)))
			working.add(1)
			time.Sleep(benchWork)
			working.add(-1)
			if err := errors.Join(err, k.Succeed(b.Context(), change, y.blocked)); err != nil {
				b.Error(err)
			}
		})
	}
	crowd.Wait()
	if working.most > benchLimit {
		b.Errorf("%d had a turn at once", working.most)
	}
	for unit, count := range map[string]int64{
		"polls": y.polls.Load(), "other-reads": y.reads.Load() - y.polls.Load(),
		"writes": y.writes.Load(), "conflicts": y.conflicts.Load(), "troubles": y.troubles.Load(),
	} {
		b.ReportMetric(float64(count)/float64(size), unit+"/turn")
	}
	b.ReportMetric(float64(y.polls.Load())/time.Duration(y.waited.Load()).Minutes(), "polls/waiter-minute")
	b.ReportMetric(float64(waiting.most), "most-waiting")
	b.ReportMetric(0, "ns/op")
}
