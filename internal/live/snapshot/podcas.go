package snapshot

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"strings"

	bolt "go.etcd.io/bbolt"
)

// DropOutdatedPodCAs deletes from a checked snapshot each ConfigMap kube-root-ca.crt that lacks the PEM certificate, or
// all of them if that is "". A restored node starts its pods before the controller manager has corrected those, and
// kube-proxy, like most clients, never reads the CA again. With no ConfigMap, a pod waits until there is a new one.
func DropOutdatedPodCAs(path, ca string) error {
	revisions, err := outdatedPodCAs(path, []byte(strings.TrimSpace(ca)))
	if err != nil || len(revisions) == 0 {
		return err
	}
	size, err := deleteRevisions(path, revisions)
	if err != nil {
		return err
	}
	return seal(path, size)
}

// outdatedPodCAs returns every revision of those ConfigMaps, so that no earlier one comes back.
func outdatedPodCAs(path string, ca []byte) (outdated [][]byte, err error) {
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }()
	revisions, isCurrent := map[string][][]byte{}, map[string]bool{}
	err = db.View(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte("key")).ForEach(func(revision, pair []byte) error {
			key, value, _ := keyValue(pair)
			if strings.HasPrefix(key, configMaps) && strings.HasSuffix(key, "/kube-root-ca.crt") {
				revisions[key] = append(revisions[key], bytes.Clone(revision))
				// A deletion has no value.
				isCurrent[key] = len(value) == 0 || len(ca) > 0 && bytes.Contains(value, ca)
			}
			return nil
		})
	})
	for key := range revisions {
		if !isCurrent[key] {
			outdated = append(outdated, revisions[key]...)
		}
	}
	return outdated, err
}

// deleteRevisions returns the size of the database afterwards.
func deleteRevisions(path string, revisions [][]byte) (size int64, err error) {
	db, err := bolt.Open(path, 0, &bolt.Options{NoSync: true, NoFreelistSync: true})
	if err != nil {
		return 0, err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, revision := range revisions {
			if err := tx.Bucket([]byte("key")).Delete(revision); err != nil {
				return err
			}
		}
		return nil
	})
	measured := db.View(func(tx *bolt.Tx) error {
		size = tx.Size()
		return nil
	})
	return size, errors.Join(err, measured, db.Close())
}

// seal ends a file with the checksum of its first bytes, as etcd does with a snapshot.
func seal(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if _, err = io.CopyN(hash, file, size); err == nil {
		_, err = file.Write(hash.Sum(nil))
	}
	return errors.Join(err, file.Truncate(size+sha256.Size), file.Close())
}
