package testkit

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// InVirtualTime runs a parallel test on a clock that jumps ahead whenever every goroutine waits.
// The test cannot have subtests, and cannot wait for a socket.
func InVirtualTime(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	AloneInVirtualTime(t, test)
}

// AloneInVirtualTime is InVirtualTime for a test that sets environment variables.
func AloneInVirtualTime(t *testing.T, test func(*testing.T)) {
	defer allowLeftoverGoroutines()
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now)) // synctest starts in the year 2000
		test(t)
	})
}

// allowLeftoverGoroutines recovers from synctest's complaint about them, and from no other panic.
// client-go leaves some behind when an exec is interrupted, and a real command's end with its process.
func allowLeftoverGoroutines() {
	cause := recover()
	if cause != nil && !strings.Contains(fmt.Sprint(cause), "main bubble goroutine has exited") {
		panic(cause)
	}
}
