package parallel

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Retry calls try until it succeeds or the context ends, with pauses that grow from a tenth of a second to longestPause.
// It returns the last error that the end of the context did not cause.
func Retry(ctx context.Context, longestPause time.Duration, try func() error) error {
	var last error
	pauses := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: longestPause, Steps: math.MaxInt}
	ended := pauses.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		err := try()
		if ctx.Err() == nil || last == nil || err == nil {
			last = err
		}
		return err == nil, nil
	})
	if last == nil {
		return ended
	}
	return last
}

// RetryFor is like Retry, but starts no try after the given time. A try that is under way is not cut short.
func RetryFor(ctx context.Context, patience time.Duration, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last error
	_ = Retry(ctx, time.Second, func() error {
		last = try()
		return last
	})
	return last
}

// Sleep waits for the duration. If the context ends first, it returns the context's error.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
