package netboot_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/dev/testkit"
)

func TestArmedMachineWaitsWhileItsImageIsMissing(t *testing.T) {
	s := newSite(t, rackNodes)
	ledger := netboot.OpenLedger(s.out)
	assert.True(t, ledger.IsServed())

	// The mirror's files do not have the digests of another version.
	lock := filepath.Join(filepath.Dir(s.file), "cluster.lock")
	for path, edit := range map[string]*strings.Replacer{
		s.file: strings.NewReplacer("1.0.0", "1.0.1"),
		lock:   strings.NewReplacer("1.0.0", "1.0.1", fmt.Sprintf("%x", sha256.Sum256(asset)), strings.Repeat("a", 64)),
	} {
		require.NoError(t, os.WriteFile(path, []byte(edit.Replace(testkit.Read(t, path))), 0o644))
	}
	s.run("render")
	require.Eventually(t, func() bool { return len(ledger.FetchFailures()) > 0 }, time.Minute, 10*time.Millisecond)

	var said strings.Builder
	require.Zero(t, cli.Run(t.Context(), cli.Environment{Stdout: &said, Stderr: &said}, []string{"arm", "cp1", "-f", s.file}))
	assert.Regexp(t, "warning: cp1 will wait in iPXE, because `serve` cannot fetch .* not the pinned", said.String())
	script := s.script("11")
	assert.Regexp(t, `^#!ipxe\necho bootsmith: cp1 waits until the server has fedora-coreos-1.0.1-live-.*\n:again\n`, script)
	assert.NotContains(t, script, "ignition.config.url")
	assert.Regexp(t, "cp1 .* until .* waiting, as the server lacks its OS image", s.run("arm"))

	s.stop()
	assert.False(t, ledger.IsServed())
}
