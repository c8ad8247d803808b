package lab

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"
)

// inLanes is off by default, as it fills both of two cores and keeps every disk in memory.
func inLanes() bool { return os.Getenv("BOOTSMITH_LAB_LANES") != "" }

// A cluster spends half of its time waiting, so tests can share the host, in three lanes.
// One that enters no lane runs alone, before the others.
var (
	busy      = semaphore.NewWeighted(6)
	waiting   = semaphore.NewWeighted(1)
	emulating = semaphore.NewWeighted(1)
)

// Busy runs a test beside others, once there is room for the most machines that it has on at once.
func Busy(t *testing.T, machines int64) { enter(t, busy, machines) }

// Waiting is the lane of tests that sit out a deadline. Without lanes they run last, beside each other.
func Waiting(t *testing.T) {
	if !inLanes() {
		t.Parallel()
	}
	enter(t, waiting, 1)
}

// Emulating is the lane of tests that keep a core busy with QEMU.
func Emulating(t *testing.T) { enter(t, emulating, 1) }

func enter(t *testing.T, lane *semaphore.Weighted, room int64) {
	t.Helper()
	if !inLanes() {
		return
	}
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
