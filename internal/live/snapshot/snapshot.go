// Package snapshot checks an etcd snapshot, and reads which cluster it belongs to.
package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/lifecycle"
)

type Summary struct {
	SHA256   string
	Revision int64
	Objects  int
	// Kubernetes is the version in kubeadm's stored config, if that can be read.
	Kubernetes string
	// ClusterUID is the UID of the Namespace kube-system, if that can be read.
	ClusterUID string
	// NeedsEtcd36 means that etcd 3.5 cannot read the snapshot.
	NeedsEtcd36 bool
	// Size is that of its database, and HasAlarm means that etcd had raised one.
	Size     int64
	HasAlarm bool
	// Revoked has each node's newest revoked generation.
	Revoked map[string]int
	// KeyHistory is the cluster's record of its rotations of keys.
	KeyHistory lifecycle.KeyHistory
	// SecretsKeys names the keys with which its Secrets are encrypted.
	SecretsKeys []string

	clientCAs []byte // the ConfigMap in which an API server publishes its client CAs at startup
}

const (
	configMaps    = "/registry/configmaps/"
	clientCAsKey  = configMaps + "kube-system/extension-apiserver-authentication"
	kubeadmKey    = configMaps + "kube-system/kubeadm-config"
	keysRecordKey = configMaps + "kube-system/" + kube.KeysRecord
	revocationKey = configMaps + kube.RevocationNamespace + "/"
)

var errIncomplete = errors.New("it is not a complete etcd snapshot: its checksum is missing or wrong\n" +
	"  Give a file from `bootsmith backup` or `etcdctl snapshot save`, not compressed, or the whole directory /var/lib/etcd")

// Read checks a snapshot's checksum and every record.
func Read(path string) (s Summary, err error) {
	if s.SHA256, err = checkTrailer(path); err != nil {
		return s, err
	}
	defer func() {
		if recover() != nil { // bbolt's way to report a bad page
			err = errors.New("its database is damaged\n  Use another backup")
		}
	}()
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: time.Minute})
	if err != nil {
		return s, fmt.Errorf("its database is damaged: %w\n  Use another backup", err)
	}
	defer func() { _ = db.Close() }()
	err = db.View(s.scan)
	return s, err
}

// checkTrailer checks the SHA-256 checksum at the end of the file, and returns the digest of the whole file.
func checkTrailer(path string) (digest string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	const sector = 512
	size := info.Size()
	if size < sector || size%sector != sha256.Size {
		return "", errIncomplete
	}
	hash := sha256.New()
	if _, err := io.CopyN(hash, file, size-sha256.Size); err != nil {
		return "", err
	}
	computed := hash.Sum(nil)
	trailer, err := io.ReadAll(io.TeeReader(file, hash))
	if err == nil && !bytes.Equal(trailer, computed) {
		err = errIncomplete
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// scan replays the revisions. etcd stores them in order under the key MAIN_SUB, with the suffix t on a deletion.
func (s *Summary) scan(tx *bolt.Tx) error {
	const revisionBytes = 17
	revisions, meta := tx.Bucket([]byte("key")), tx.Bucket([]byte("meta"))
	if revisions == nil || meta == nil {
		return errors.New("it is a database, but not etcd's\n  Give a file from `bootsmith backup`")
	}
	s.NeedsEtcd36, s.Revoked = meta.Get([]byte("storageVersion")) != nil, map[string]int{}
	if alarms := tx.Bucket(alarmBucket); alarms != nil {
		s.HasAlarm = alarms.Stats().KeyN > 0
	}
	s.Size = tx.Size()
	live := map[string]string{} // with the name of each value's encryption key
	err := revisions.ForEach(func(revision, pair []byte) error {
		key, value, ok := keyValue(pair)
		if !ok || len(revision) < revisionBytes {
			return errors.New("it has a record that etcd could not read\n  Use another backup")
		}
		s.Revision = int64(binary.BigEndian.Uint64(revision) & (1<<63 - 1))
		// A restore leaves an empty record where it bumped the revision.
		if len(revision) > revisionBytes || len(pair) == 0 {
			delete(live, key)
			return nil
		}
		live[key] = kube.SecretsKeyOf(value)
		s.note(key, value)
		return nil
	})
	s.Objects = len(live)
	s.SecretsKeys = slices.DeleteFunc(slices.Compact(slices.Sorted(maps.Values(live))), func(name string) bool { return name == "" })
	return err
}

func (s *Summary) note(key string, value []byte) {
	switch name, revokes := strings.CutPrefix(key, revocationKey); {
	case key == clientCAsKey:
		s.clientCAs = bytes.Clone(value)
	case key == "/registry/namespaces/kube-system":
		var namespace core.Namespace
		decode(value, &namespace)
		s.ClusterUID = string(namespace.UID)
	case key == keysRecordKey:
		var stored core.ConfigMap
		decode(value, &stored)
		_ = json.Unmarshal([]byte(stored.Data["record"]), &s.KeyHistory) // the restored cluster would name a damaged one
	case key == kubeadmKey:
		s.Kubernetes = kube.StoredVersion(value)
	case revokes:
		if node, generation, ok := kube.ParseRevocation(name); ok {
			s.Revoked[node] = max(s.Revoked[node], generation)
		}
	}
}

// decode leaves the object empty if the user has had it encrypted.
func decode(value []byte, into runtime.Object) {
	scheme := runtime.NewScheme()
	_, _, _ = protobuf.NewSerializer(scheme, scheme).Decode(value, nil, into)
}

// keyValue reads the two fields that matter from etcd's KeyValue message.
func keyValue(message []byte) (key string, value []byte, ok bool) {
	const keyField, valueField = 1, 5
	for len(message) > 0 {
		field, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return "", nil, false
		}
		if data, _ := protowire.ConsumeBytes(message[protowire.SizeTag(field):]); kind == protowire.BytesType && field == keyField {
			key = string(data)
		} else if kind == protowire.BytesType && field == valueField {
			value = data
		}
		message = message[length:]
	}
	return key, value, true
}

// CheckCluster refuses a snapshot whose cluster had none of these CAs, which are PEM.
func (s Summary) CheckCluster(name string, authorities ...string) error {
	switch {
	case s.clientCAs == nil:
		return errors.New("it holds no Kubernetes cluster, or one that had not finished starting\n  Use another backup")
	case !slices.ContainsFunc(authorities, func(ca string) bool { return bytes.Contains(s.clientCAs, []byte(strings.TrimSpace(ca))) }):
		return fmt.Errorf("it is a snapshot of another cluster than %s, whose CA is not in the snapshot\n  Check the file, and that -f and --state point to the right cluster", name)
	}
	return nil
}

// IsOlderThan reports whether the snapshot has a Secret under any but this key, or still publishes one of the former CAs.
func (s Summary) IsOlderThan(secretsKey string, formerCAs []string) bool {
	return slices.ContainsFunc(s.SecretsKeys, func(name string) bool { return name != secretsKey }) || s.CheckCluster("", formerCAs...) == nil
}

// RevisionBump returns how far a restore must raise etcd's revision. The result grows with the
// clock, so each restore passes every earlier one, even from the same snapshot.
func (s Summary) RevisionBump(now time.Time) int64 {
	const writesPerSecond, least = 10_000, 1_000_000_000
	return max(now.Unix()*writesPerSecond-s.Revision, least)
}
