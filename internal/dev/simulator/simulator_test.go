// A post-quantum key share would only make each of the many handshakes dearer.
//
//go:debug tlsmlkem=0
package simulator_test

import (
	"context"
	"flag"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/simulator"
	"example.com/bootsmith/internal/dev/testkit"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	histories = flag.Uint64("histories", 40, "how many histories to run")
	shorten   = flag.Bool("shorten", true, "shorten a history that fails")
	keepGoing = flag.Bool("keep-going", false, "go on after a history has failed")
	rules     = flag.String("rules", "", "check only the rules that match this pattern")
	replays   = flag.Uint64("replays", 1, "how many histories to run twice")
	printAll  = flag.Bool("print", false, "also print the histories that pass")
)

func TestMain(m *testing.M) {
	// os/signal makes its channels when it is first used, which must not be in virtual time.
	_, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	stop()
	// A history has little live memory, and makes much garbage.
	debug.SetGCPercent(800)
	debug.SetMemoryLimit(4 << 30)
	os.Exit(m.Run())
}

func newTeam(t *testing.T) simulator.Team {
	own, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	stranger, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	t.Setenv("STORE_KEY", "the-stores-key")
	t.Setenv("BOOTSMITH_IDENTITY", testkit.Write(t, own.String()))
	return simulator.Team{Own: own.Recipient().String(), Stranger: stranger.Recipient().String()}
}

func TestHistories(t *testing.T) {
	options := simulator.Options{Team: newTeam(t), Rules: regexp.MustCompile(*rules)}
	counts, start := simulator.Counts{}, time.Now()
	var started, finished atomic.Uint64
	var reporting sync.Mutex
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for next := started.Add(1) - 1; next < *histories && (*keepGoing || !t.Failed()); next = started.Add(1) - 1 {
				history := simulator.Run(t, *firstSeed+next, options)
				report(t, history)
				finished.Add(1)
				reporting.Lock()
				counts.Add(history.Counts)
				reporting.Unlock()
			}
		})
	}
	workers.Wait()
	t.Logf("%d histories in %s\n%s", finished.Load(), time.Since(start).Round(time.Second), counts)
}

func report(t *testing.T, history *simulator.History) {
	if history.Violation == nil {
		if *printAll {
			t.Log(history)
		}
		return
	}
	if t.Fail(); *shorten {
		history = history.Shorten(t)
	}
	t.Errorf("%s\nTo replay it: make simulate SEED=%d HISTORIES=1", history, history.Seed)
}

// The time of day and the Lease's holder differ in each run.
var varying = regexp.MustCompile(`\d{8}-\d{6}|\d{4}-\d\d-\d\d[T ][\d:]+|\([A-Z0-9]{8}\)`)

func TestASeedReplays(t *testing.T) {
	options := simulator.Options{Team: newTeam(t), Rules: regexp.MustCompile(*rules)}
	tell := func(seed uint64) string {
		return varying.ReplaceAllString(simulator.Run(t, seed, options).String(), "")
	}
	for seed := *firstSeed; seed < *firstSeed+*replays; seed++ {
		assert.Equal(t, tell(seed), tell(seed), "seed %d", seed)
	}
}
