package wire

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAwaitTellsEachReasonOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told []string
		conn := &Conn{options: Options{Progress: func(message string) { told = append(told, message) }}}
		failures := []error{
			errors.New("exec in bootsmith-helper-d2j9s: connection refused"),
			errors.New("exec in bootsmith-helper-nqh4m: connection refused"),
			fmt.Errorf("sandbox %064x: no plugin", 1),
			fmt.Errorf("sandbox %064x: no plugin", 2),
			fmt.Errorf("sandbox %064x: no address left", 3),
			nil,
		}
		tries := 0
		require.NoError(t, conn.Await(t.Context(), "a pod", time.Second, func() error {
			time.Sleep(2 * quietWait)
			tries++
			return failures[tries-1]
		}))
		const prefix = "Waiting for a pod: "
		require.Equal(t, []string{prefix + failures[0].Error(), prefix + failures[2].Error(), prefix + failures[4].Error()}, told)
	})
}
