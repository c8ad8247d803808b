package lab

import (
	"archive/zip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/parts"
)

// The login of a Store's user. The key has what shells and systemd treat as special.
const (
	StoreUser = "AKIALAB"
	StoreKey  = `s3cret+/$HOME"'\`
)

const storeAddress = "127.0.0.1:19000"

// A Store is a real MinIO, with a bucket named backups. The test must list parts.MinIO among its needs.
type Store struct {
	// Endpoint has the mirror's certificate.
	Endpoint string
	dir      string
	server   *Process
}

func (s *Site) StartStore(t testing.TB) *Store {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: storeAddress})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	store := &Store{Endpoint: "https://" + s.Mirror.ServeOnPort(t, "9000", proxy), dir: t.TempDir()}
	store.Start(t)
	store.Client(t, "mb", "lab/backups")
	store.Client(t, "admin", "user", "add", "lab", StoreUser, StoreKey)
	store.Client(t, "admin", "policy", "attach", "lab", "readwrite", "--user", StoreUser)
	return store
}

func (s *Store) Start(t testing.TB) {
	server := exec.Command(parts.MinIO.Path("bin", "minio"), "server", "--address", storeAddress, filepath.Join(s.dir, "data"))
	server.Env = []string{"HOME=" + s.dir, "MINIO_ROOT_USER=admin", "MINIO_ROOT_PASSWORD=password", "MINIO_UPDATE=off", "MINIO_BROWSER=off"}
	s.server = start(t, server)
	Eventually(t, time.Minute, "MinIO", func() error {
		_, err := s.try("ls", "lab")
		return err
	})
}

func (s *Store) Stop() { _ = s.server.Stop() }

func (s *Store) try(args ...string) (string, error) {
	login := "MC_HOST_lab=http://admin:password@" + storeAddress
	return Try(append([]string{"env", login, "HOME=" + s.dir, parts.MinIO.Path("bin", "mc"), "--quiet"}, args...)...)
}

// Client runs MinIO's own client, to which the store is known as lab.
func (s *Store) Client(t testing.TB, args ...string) string {
	t.Helper()
	output, err := s.try(args...)
	require.NoError(t, err)
	return output
}

// Objects lists the bucket's objects whose names match a pattern, as lab/backups/NAME.
func (s *Store) Objects(t testing.TB, pattern string) []string {
	return strings.Fields(s.Client(t, "find", "lab/backups", "--path", pattern))
}

// PublishBackupTools packs age and rclone as their makers do. The test must list parts.BackupTools among its needs.
func (s *Site) PublishBackupTools(t testing.TB) {
	dir := t.TempDir()
	age, rclone, sums := filepath.Join(dir, "age.tgz"), filepath.Join(dir, "rclone.zip"), filepath.Join(dir, "sums")
	Run(t, "tar", "-c", "-I", "gzip -1", "-f", age, "-C", parts.BackupTools.Path(), "--transform", "s/^bin/age/", "bin/age")
	s.Mirror.Serve(fmt.Sprintf("github.com/FiloSottile/age/releases/download/v%s/age-v%[1]s-linux-%s.tar.gz", parts.AgeVersion, runtime.GOARCH), age)

	name := fmt.Sprintf("rclone-v%s-linux-%s", parts.RcloneVersion, runtime.GOARCH)
	program, err := os.ReadFile(parts.BackupTools.Path("bin", "rclone"))
	require.NoError(t, err)
	file, err := os.Create(rclone)
	require.NoError(t, err)
	digest := sha256.New()
	archive := zip.NewWriter(io.MultiWriter(file, digest))
	member, err := archive.CreateHeader(&zip.FileHeader{Name: name + "/rclone"})
	require.NoError(t, err)
	_, err = member.Write(program)
	require.NoError(t, errors.Join(err, archive.Close(), file.Close()))
	require.NoError(t, os.WriteFile(sums, fmt.Appendf(nil, "%x  %s.zip\n", digest.Sum(nil), name), 0o644))
	release := "github.com/rclone/rclone/releases/download/v" + parts.RcloneVersion + "/"
	s.Mirror.Serve(release+name+".zip", rclone)
	s.Mirror.Serve(release+"SHA256SUMS", sums)
}
