package fakecluster

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/version"

	"example.com/bootsmith/internal/base/opensslfile"
)

// snapshotChunk is smaller than etcd's 32 KiB, so that even the fake's tiny database takes several.
const snapshotChunk = 8 << 10

type snapshotMessage struct {
	Result struct {
		RemainingBytes int    `json:"remaining_bytes,string,omitempty"`
		Blob           []byte `json:"blob"`
	} `json:"result"`
}

// StallSnapshots makes each snapshot stop after its first chunk, until the client leaves.
func (c *Cluster) StallSnapshots() { c.locked(func() { c.stallSnapshots = true }) }

// ResumeSnapshots lets the snapshots that start from now on finish.
func (c *Cluster) ResumeSnapshots() { c.locked(func() { c.stallSnapshots = false }) }

func (m *Machine) serveSnapshot(w http.ResponseWriter, r *http.Request) {
	var saved *store
	var etcdVersion string
	var stall bool
	m.cluster.locked(func() {
		saved = m.etcd.store.copy()
		etcdVersion, stall = m.etcdVersion, m.cluster.stallSnapshots
	})
	database, err := buildDatabase(saved, etcdVersion)
	if err != nil {
		writeJSON(w, http.StatusInternalServerError, etcdError{Code: grpcUnknown, Message: err.Error()})
		return
	}
	w.Header().Set("Content-Type", "application/json")
	var message snapshotMessage
	message.Result.RemainingBytes = len(database)
	for chunk := range slices.Chunk(database, snapshotChunk) {
		message.Result.RemainingBytes -= len(chunk)
		message.Result.Blob = chunk
		writeMessage(w, message)
		if stall {
			hang(r)
		}
	}
	checksum := sha256.Sum256(database)
	m.cluster.locked(func() {
		m.cluster.snapshots[string(slices.Concat(database, checksum[:]))] = saved
	})
	message.Result.Blob = checksum[:]
	writeMessage(w, message)
}

// snapshotOf returns the snapshot that, encrypted as `restore` does, has the digest in the config. It may be nil.
func (c *Cluster) snapshotOf(config nodeConfig) *store {
	for file, saved := range c.snapshots {
		digest, key := sha256.New(), config.settings.Setting("SNAPSHOT_KEY")
		err := opensslfile.Encrypt(digest, strings.NewReader(file), key, opensslfile.Salt{})
		if err == nil && fmt.Sprintf("%x", digest.Sum(nil)) == config.settings.Setting("SNAPSHOT_SHA256") {
			return saved
		}
	}
	return nil
}

// buildDatabase returns a bbolt file in etcd's layout, which holds the kinds of object that bootsmith reads from a snapshot.
func buildDatabase(s *store, etcdVersion string) ([]byte, error) {
	release, err := version.ParseGeneric(etcdVersion)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "fakecluster")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	file := filepath.Join(dir, "db")
	db, err := bolt.Open(file, 0o600, &bolt.Options{NoSync: true, NoGrowSync: true})
	if err != nil {
		return nil, err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		return errors.Join(writeMetaBucket(tx, release), writeKeyBucket(tx, s))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return nil, err
	}
	return os.ReadFile(file)
}

func writeMetaBucket(tx *bolt.Tx, release *version.Version) error {
	bucket, err := tx.CreateBucket([]byte("meta"))
	if err != nil || release.LessThan(version.MajorMinor(3, 6)) {
		return err
	}
	return bucket.Put([]byte("storageVersion"), []byte(release.WithPatch(0).String()))
}

func writeKeyBucket(tx *bolt.Tx, s *store) error {
	const keyField, valueField = 1, 5 // of etcd's KeyValue message
	bucket, err := tx.CreateBucket([]byte("key"))
	if err != nil {
		return err
	}
	for _, o := range slices.Concat(s.all(namespaces), s.all(configMaps), s.all(secrets)) {
		value, err := runtime.Encode(protobuf.NewSerializer(nil, nil), o)
		if err != nil {
			return err
		}
		if _, isSecret := o.(*corev1.Secret); isSecret {
			name, encrypted := s.encryptedWith[keyOf(o)]
			if !encrypted {
				continue
			}
			value = encryptedWith(name)
		}
		key := "/registry/" + strings.ToLower(o.GetObjectKind().GroupVersionKind().Kind) + "s/" + keyOf(o)
		pair := protowire.AppendString(protowire.AppendTag(nil, keyField, protowire.BytesType), key)
		pair = protowire.AppendBytes(protowire.AppendTag(pair, valueField, protowire.BytesType), value)
		main, _ := strconv.ParseUint(o.GetResourceVersion(), 10, 64) // the store wrote it
		revision := binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint64(nil, main), '_'), 0)
		if err := bucket.Put(revision, pair); err != nil {
			return err
		}
	}
	return nil
}
