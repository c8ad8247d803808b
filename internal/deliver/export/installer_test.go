package export

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/deliver/bootimage"
	"example.com/bootsmith/internal/nodeconfig/pxe"
)

// blankSystem writes an image of zeros.
type blankSystem struct{}

func (blankSystem) Check(bootimage.Live) error { return nil }

func (blankSystem) Write(_ context.Context, out *os.File, _ bootimage.Live) error {
	return out.Truncate(16 * bootimage.Sector)
}

func someImage() InstallerImage {
	return InstallerImage{System: blankSystem{}, Config: []byte(`{"ignition": {"version": "3.4.0"}}`), Machine: pxe.Machine{
		Name: "w1", OS: "fcos", Arch: "amd64", Disk: "/dev/vda", MACs: []string{"52:54:00:00:00:21"},
		Cluster: "sha256:" + strings.Repeat("c", 64), Generation: 3, ConfigSHA256: strings.Repeat("d", 64),
	}}
}

func commit(t testing.TB, image InstallerImage) (path string) {
	dir := t.TempDir()
	staged, err := image.Stage(t.Context(), dir)
	require.NoError(t, err)
	require.NoFileExists(t, ISOPath(dir, "w1"))
	require.NoError(t, staged.Commit())
	return ISOPath(dir, "w1")
}

func TestTheLongestLabelFitsItsSector(t *testing.T) {
	image := someImage()
	for image.Check() == nil {
		image.Machine.Disk += strings.Repeat("a", 50)
	}
	require.ErrorContains(t, image.Check(), "do not fit in an image's label")
	for image.Check() != nil {
		image.Machine.Disk = strings.TrimSuffix(image.Machine.Disk, "a")
	}
	image.Bundle = func(context.Context, io.Writer) error { return nil }
	path, m := commit(t, image), image.Machine
	installer, err := ReadInstaller(path)
	require.NoError(t, err)
	assert.Equal(t, Installer{m.Cluster, "w1", 3, m.ConfigSHA256, m.Disk, m.MACs}, installer)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Empty(t, bytes.Trim(content[bootimage.FreeSector+bootimage.Sector:], "\x00"))
}

func TestAFailedImageLeavesNothing(t *testing.T) {
	image, dir, full := someImage(), t.TempDir(), errors.New("the disk is full")
	image.Bundle = func(_ context.Context, to io.Writer) error {
		_, err := to.Write([]byte("half"))
		return errors.Join(err, full)
	}
	_, err := image.Stage(t.Context(), dir)
	assert.ErrorIs(t, err, full)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

// A label decides whether a file is deleted, so only a whole one counts.
func FuzzLabel(f *testing.F) {
	content, err := os.ReadFile(commit(f, someImage()))
	require.NoError(f, err)
	good := bytes.TrimRight(content[bootimage.FreeSector:], "\x00")
	for _, seed := range [][]byte{good, good[1:], good[:len(good)-2], nil, []byte(installerMagic + "\nnull"), []byte(installerMagic + "\n{}")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, label []byte) {
		installer, ok := readLabel(bytes.NewReader(slices.Concat(make([]byte, bootimage.FreeSector), label, make([]byte, bootimage.Sector))))
		if !ok {
			require.Zero(t, installer)
			require.NotEqual(t, good, label)
			return
		}
		require.True(t, bytes.HasPrefix(label, []byte(installerMagic)))
		require.NotEmpty(t, installer.CA)
		require.NotEmpty(t, installer.Node)
		require.Positive(t, installer.Generation)
	})
}
