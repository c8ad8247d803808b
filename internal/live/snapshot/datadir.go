package snapshot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// IsDataDir reports whether a path is to be read as an etcd member's data directory, and not as a snapshot.
func IsDataDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// CopyDataDir writes the snapshot that a stopped member would have sent: its database, and the checksum of that.
// The writes of the member's last moment may be only in its log, which is not read.
func CopyDataDir(ctx context.Context, to io.Writer, dir string) error {
	path := filepath.Join(dir, "member", "snap", "db")
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is a directory, and has no member/snap/db\n"+
			"  Give a backup's file, or a copy of an etcd member's /var/lib/etcd", dir)
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	size, err := sizeInUse(path)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("an etcd is running on %s\n  Stop it first", dir)
	} else if err != nil {
		return fmt.Errorf("%s is damaged: %w\n  Copy it again, or use another member's", path, err)
	}
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	hash := sha256.New()
	if _, err := io.CopyN(io.MultiWriter(to, hash), file, size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s is cut short\n  Copy it again, or use another member's", path)
	} else if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	_, err = to.Write(hash.Sum(nil))
	return err
}

// sizeInUse reads only the database's header, so it is safe on a file that lacks its end.
func sizeInUse(path string) (size int64, err error) {
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return 0, err
	}
	defer func() { _ = db.Close() }()
	err = db.View(func(tx *bolt.Tx) error {
		size = tx.Size()
		return nil
	})
	return size, err
}
