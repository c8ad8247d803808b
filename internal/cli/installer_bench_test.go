package cli_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakeimage"
	. "example.com/bootsmith/internal/dev/testkit"
)

// BenchmarkExportInstaller makes an image from 1 GiB of vendor's files, in turns with a plain copy of those files.
// Both sides read from the page cache, and sync what they write.
func BenchmarkExportInstaller(b *testing.B) {
	type artifact struct {
		name, version, path string
		mebibytes           int
	}
	for node, artifacts := range map[string][]artifact{
		"w1": {{"fcos-live-iso", "44.20260801.3.0", liveISO, 1024}},
		"flat": {
			{"flatcar-pxe-kernel", "4593.2.5", flatcarKernel, 32},
			{"flatcar-pxe-initramfs", "4593.2.5", flatcarInitramfs, 432},
			{"flatcar-image", "4593.2.5", flatcarDisk, 560},
		},
	} {
		b.Run(strings.Split(artifacts[0].name, "-")[0], func(b *testing.B) {
			file, dir := Write(b, Header+vendorVersion+installedNodes), b.TempDir()
			lock := "version: 1\ndownloads:\n"
			var paths []string
			for _, a := range artifacts {
				paths = append(paths, beside(file, "bundle", "files", a.path))
				digest := writeLargeFile(b, paths[len(paths)-1], vendorFiles(b)[a.path], a.mebibytes)
				lock += fmt.Sprintf("  - {artifact: %s, version: %s, arch: amd64, digest: 'sha256:%x'}\n", a.name, a.version, digest)
			}
			require.NoError(b, os.WriteFile(beside(file, "cluster.lock"), []byte(lock), 0o644))
			require.Zero(b, run(file, "render").status)

			var copying time.Duration
			for b.Loop() {
				r := run(file, "export", "installer", node, "--to", dir)
				b.StopTimer()
				require.Zero(b, r.status, r.stderr)
				image := filepath.Join(dir, node+".iso")
				require.NoError(b, os.Remove(image))
				copying += timeCopy(b, paths, image)
				require.NoError(b, os.Remove(image))
				b.StartTimer()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(copying), "x-copy")
		})
	}
}

// writeLargeFile pads start with noise, and returns the file's SHA-256.
func writeLargeFile(b *testing.B, path, start string, mebibytes int) []byte {
	require.NoError(b, os.MkdirAll(filepath.Dir(path), 0o755))
	out, err := os.Create(path)
	require.NoError(b, err)
	hash, block := sha256.New(), fakeimage.Noise(1<<20)
	copy(block, start)
	for range mebibytes {
		_, err := io.MultiWriter(out, hash).Write(block)
		require.NoError(b, err)
	}
	require.NoError(b, errors.Join(out.Sync(), out.Close()))
	return hash.Sum(nil)
}

func timeCopy(b *testing.B, paths []string, to string) time.Duration {
	start := time.Now()
	out, err := os.Create(to)
	require.NoError(b, err)
	for _, path := range paths {
		from, err := os.Open(path)
		require.NoError(b, err)
		_, err = io.Copy(out, from)
		require.NoError(b, errors.Join(err, from.Close()))
	}
	require.NoError(b, errors.Join(out.Sync(), out.Close()))
	return time.Since(start)
}
