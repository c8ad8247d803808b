package lab

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for what should happen by itself.
const Patience = 6 * time.Minute

// Try runs a program and returns its standard output, which an error leaves out, as it may be secret.
func Try(argv ...string) (string, error) { return TryWithInput("", argv...) }

// TryWithInput is Try with a standard input.
func TryWithInput(input string, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), err
}

// Run is Try for what must succeed.
func Run(t testing.TB, argv ...string) string {
	t.Helper()
	out, err := Try(argv...)
	require.NoError(t, err)
	return out
}

// Eventually polls until check passes, and otherwise fails with its last error.
func Eventually(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", limit, what, err)
		}
		time.Sleep(pause)
	}
}
