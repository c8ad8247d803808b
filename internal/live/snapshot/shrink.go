package snapshot

import (
	"crypto/sha256"
	"errors"
	"io"

	bolt "go.etcd.io/bbolt"
)

var alarmBucket = []byte("alarm")

// Shrink writes a snapshot without its free pages and its alarms, with which a restored etcd would take no write.
// scratch is the path of an empty file.
func Shrink(path, scratch string, to io.Writer) error {
	const bytesPerTransaction = 64 << 20
	original, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = original.Close() }()
	shrunk, err := bolt.Open(scratch, 0o600, &bolt.Options{NoSync: true})
	if err != nil {
		return err
	}
	defer func() { _ = shrunk.Close() }()
	if err := bolt.Compact(shrunk, original, bytesPerTransaction); err != nil {
		return err
	}
	return errors.Join(shrunk.Update(clearAlarms), shrunk.View(func(tx *bolt.Tx) error {
		trailer := sha256.New()
		if _, err := tx.WriteTo(io.MultiWriter(to, trailer)); err != nil {
			return err
		}
		_, err := to.Write(trailer.Sum(nil))
		return err
	}))
}

func clearAlarms(tx *bolt.Tx) error {
	if tx.Bucket(alarmBucket) == nil {
		return nil
	}
	if err := tx.DeleteBucket(alarmBucket); err != nil {
		return err
	}
	_, err := tx.CreateBucket(alarmBucket)
	return err
}
