package lab

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"
)

// A cluster spends half of its time waiting, so tests share the host, in three lanes.
// One that enters no lane runs alone, before the others.
var (
	busy      = semaphore.NewWeighted(6)
	waiting   = semaphore.NewWeighted(1)
	emulating = semaphore.NewWeighted(1)
)

// Busy runs a test beside others, once there is room for the most machines that it has on at once.
func Busy(t *testing.T, machines int64) { enter(t, busy, machines) }

// Waiting is the lane of tests that sit out a deadline.
func Waiting(t *testing.T) { enter(t, waiting, 1) }

// Emulating is the lane of tests that keep a core busy with QEMU.
func Emulating(t *testing.T) { enter(t, emulating, 1) }

func enter(t *testing.T, lane *semaphore.Weighted, room int64) {
	t.Helper()
	t.Parallel()
	require.NoError(t, lane.Acquire(t.Context(), room))
	start := time.Now()
	t.Cleanup(func() {
		lane.Release(room)
		t.Logf("ran for %s; the rest of its time was in the queue", time.Since(start).Round(time.Second))
	})
}

// Favoured gives the site's machines most of the cores when they want them, for a test that holds them to a time.
func (s *Site) Favoured() *Site {
	s.favoured = true
	return s
}
