package compat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
)

func TestNodesOfEarlierReleasesTakeAnSSHKeyInPlace(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB operator"
	for _, name := range []string{"format-1-with-output", "format-3-with-armings"} {
		dir, run := copyFrozen(t, name)
		_, said := run("diff")
		assert.NotContains(t, said, "must be replaced", name)

		file := filepath.Join(dir, "cluster.yaml")
		require.NoError(t, os.WriteFile(file, []byte(Read(t, file)+"sshKeys: ["+key+"]\n"), 0o644))
		_, said = run("diff")
		assert.NotContains(t, said, "must be replaced", name)
		assert.Regexp(t, `\+ ssh-ed25519 SHA256:\S+ operator`, said, name)
	}
}
