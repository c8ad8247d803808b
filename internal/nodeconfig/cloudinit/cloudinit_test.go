package cloudinit_test

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"example.com/bootsmith/internal/base/nodefiles"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/nodeconfig/cloudinit"
	"example.com/bootsmith/internal/spec/profile"
)

// Shared files are written by the YAML library, and per-node files are appended without it. Both must decode unchanged.
func TestSharedAndPerNodeFilesRoundTripAnyText(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "2027"))
	require.NoError(t, flag.Set("rapid.checks", "2000"))
	require.NoError(t, flag.Set("rapid.nofailfile", "true"))
	text := rapid.StringMatching(`(a|\n|\n| |\t|#|: |- |\.\.\.|---|"|é){0,6}\n?`)
	rapid.Check(t, func(t *rapid.T) {
		files := []nodefiles.File{{Path: "/users"}, {Path: "/shared"}, {Path: "/own"}, {Path: "/own \"too\""}}
		for i := range files {
			files[i].Mode, files[i].Content = 0o640, text.Draw(t, files[i].Path)
		}
		base, err := cloudinit.NewBase(profile.Layout{}, nodefiles.Plan{})
		require.NoError(t, err)
		encoder, err := base.Encoder(nodefiles.Plan{Files: files[:2]}, map[string]bool{"/users": true}, nil)
		require.NoError(t, err)
		config, err := encoder.Encode("1e3", files[2:])
		require.NoError(t, err)
		decoded := Decode(t, config).Files
		require.Equal(t, "1e3\n", decoded["/etc/hostname"].Content)
		for _, file := range files {
			require.Equal(t, File{Mode: 0o640, Content: file.Content}, decoded[file.Path])
		}
	})
}
