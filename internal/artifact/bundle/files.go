// Package bundle manages a directory of everything that nodes download. Files are under files/HOST/PATH, as
// mirrors.files expects, and container images are an OCI layout under images.
package bundle

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	oci "github.com/google/go-containerregistry/pkg/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/artifact/lockfile"
)

// A Dir is a bundle's directory, which need not exist yet.
type Dir struct {
	Path   string
	Client *http.Client
	// Logins has the registries' logins, and Mirrors is the value of mirrors.registries.
	Logins  authn.Keychain
	Mirrors map[string]string
	// Pins are the images of cluster.lock.
	Pins []cluster.ImagePin
}

// File returns the path of a download in the bundle, whether or not it exists.
func (d *Dir) File(file download.File) string {
	if file.IsOCI() {
		digest, _ := oci.NewHash(file.Digest) // with none, there is no such file
		return d.blobPath(digest)
	}
	return filepath.Join(d.Path, "files", filepath.FromSlash(file.Path))
}

// Has reports whether the bundle's copy has the pinned digest.
func (d *Dir) Has(file download.File) bool {
	digest, err := digestOf(d.File(file))
	return err == nil && digest == file.Digest
}

func digestOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}

// Fetch downloads a file unless the bundle has it, and returns its digest. If the mirror fails, Fetch tries the
// upstream URL, because the mirror may be this very bundle.
func (d *Dir) Fetch(ctx context.Context, file download.File) (digest string, err error) {
	if file.IsOCI() {
		return d.fetchOCIChart(ctx, file)
	}
	if !filepath.IsLocal(filepath.FromSlash(file.Path)) {
		return "", fmt.Errorf("%s has no safe relative path to store it under", file.URL)
	}
	if d.Has(file) {
		return file.Digest, nil
	}
	digest, err = d.download(ctx, file)
	upstream := file.Upstream()
	if file.Query != "" {
		upstream.URL += "?" + file.Query
	}
	if err != nil && upstream.URL != file.URL {
		mirrorErr := err
		if digest, err = d.download(ctx, upstream); err != nil {
			err = fmt.Errorf("%w; and %w", mirrorErr, err)
		}
	}
	return digest, err
}

func (d *Dir) download(ctx context.Context, file download.File) (digest string, err error) {
	err = d.writeAtomically(d.File(file), func(to *os.File) error {
		if digest, _, err = lockfile.Digest(ctx, d.Client, file, to); err == nil && file.Digest != "" && digest != file.Digest {
			return fmt.Errorf("%s has the digest %s, not the pinned %s", file.URL, digest, file.Digest)
		}
		return err
	})
	return digest, err
}

// writeAtomically writes a temporary file, and renames it to path only once it is complete.
func (d *Dir) writeAtomically(path string, write func(*os.File) error) (err error) {
	if _, err := os.Stat(d.Path); errors.Is(err, fs.ErrNotExist) {
		if err := errors.Join(os.MkdirAll(d.Path, 0o755), os.WriteFile(filepath.Join(d.Path, ".gitignore"), []byte("# Large, and no secret.\n*\n"), 0o644)); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	part, err := os.CreateTemp(filepath.Dir(path), ".part-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(part.Name()) }() // after the rename there is none
	if err := errors.Join(write(part), part.Chmod(0o644), part.Sync(), part.Close()); err != nil {
		return err
	}
	return os.Rename(part.Name(), path)
}

// ServeFile serves files/PATH. It does not list directories or follow links out of the bundle.
func (d *Dir) ServeFile(w http.ResponseWriter, r *http.Request, path string) {
	serveWithin(w, r, filepath.Join(d.Path, "files"), path)
}

func serveWithin(w http.ResponseWriter, r *http.Request, dir, path string) {
	if strings.Contains("/"+path, "/.") {
		http.NotFound(w, r)
		return
	}
	file, err := os.OpenInRoot(dir, path)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		http.NotFound(w, r)
	} else {
		http.ServeContent(w, r, "", info.ModTime(), file)
	}
}
