package lifecycle

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
)

// The keys that can be rotated, as `certs rotate` names them.
const (
	ClusterCA         = "ca"
	EtcdCA            = "etcd-ca"
	FrontProxyCA      = "front-proxy-ca"
	ServiceAccountKey = "service-account"
	SecretsKey        = "secrets"
)

func RotatableKeys() []string {
	return []string{ClusterCA, EtcdCA, FrontProxyCA, ServiceAccountKey, SecretsKey}
}

// A Pass is a stage of a rotation. It ends on every node before the next begins.
type Pass string

// The passes, in order. Their values are part of JSON output.
const (
	// Trust has nodes accept the standby keys, and go on using the active ones.
	Trust Pass = "trust"
	// Issue has the two change places.
	Issue Pass = "issue"
	// Drop has nodes refuse the standby keys.
	Drop Pass = "drop"
)

// A Rotation is a change of the cluster's keys that is under way. Its JSON is part of `status --json` and `certs --json`.
type Rotation struct {
	Keys []string `json:"keys"`
	Pass Pass     `json:"pass"`
	// Abandoned means that the passes lead back to the old keys.
	Abandoned bool `json:"abandoned,omitempty"`
	// TrustedAt is, by the API server's clock, the time from which every new pod trusts the new CA.
	TrustedAt time.Time `json:"trustedAt,omitzero"`
}

// Has reports whether a rotation is under way, and includes the key.
func (r *Rotation) Has(key string) bool { return r != nil && slices.Contains(r.Keys, key) }

// Overlaps reports whether nodes trust both the active and the standby key.
func (r *Rotation) Overlaps(key string) bool { return r.Has(key) && r.Pass != Drop }

func (r *Rotation) UsesNewKeys() bool { return r != nil && r.Pass != Trust && !r.Abandoned }

func (r *Rotation) String() string {
	stage := map[Pass]string{Trust: "pass 1 of 3, trusting both the old and the new", Issue: "pass 2 of 3, switching to the new", Drop: "pass 3 of 3, dropping the old"}[r.Pass]
	if r.Abandoned {
		stage = map[Pass]string{Issue: "abandoned, switching back to the old", Drop: "abandoned, dropping the new"}[r.Pass]
	}
	return fmt.Sprintf("the rotation of %s (%s)", strings.Join(r.Keys, ", "), stage)
}

// A KeyHistory says how far a cluster's keys have moved from its first ones. It holds no secret, and the
// cluster keeps a copy, by which a state that is behind is detected.
type KeyHistory struct {
	// Epoch counts the passes of all rotations so far.
	Epoch int `json:"epoch,omitempty"`
	// RotationID is random for each rotation.
	RotationID string    `json:"rotationID,omitempty"`
	Rotation   *Rotation `json:"rotation,omitempty"`
}

// StandbyKeys gives a Record the keys of a rotation.
type StandbyKeys interface {
	// GenerateStandby makes a new key for each name. id makes the names of the new CAs unique.
	GenerateStandby(names []string, id, algorithm string, now time.Time) error
	// SwapStandby makes the standby keys the active ones, and the reverse.
	SwapStandby() error
	// ForgetStandby deletes the standby keys of these names, but for what old backups need.
	ForgetStandby(names ...string)
	// Standby returns the PEM certificate of a standby CA, or the ID of a standby service account key.
	Standby(name string) string
	// ClusterCAs returns the PEM certificate of each CA that the cluster has had, the active one first.
	ClusterCAs() []string
	// SecretsKeyName is the name by which etcd's data refers to the active key.
	SecretsKeyName() string
	// ReadSecretsWith has API servers also decrypt with these keys, and no longer with any from an earlier call.
	// It returns the names that it has no key for.
	ReadSecretsWith(names []string) (unknown []string)
	// PoolKeys returns a pool's enrolment key, and then its standby one and those of its configs that are not revoked.
	PoolKeys(pool string) []string
}

// Keyring returns the keys that the record describes.
func (r *Record) Keyring() StandbyKeys { return r.keys }

// ID identifies the cluster for good, by the fingerprint of its first CA. It is "" before the first render.
func (r *Record) ID() string {
	if r.keys == nil {
		return ""
	}
	return cmp.Or(r.FirstCA, r.keys.ClusterCA())
}

// LockedID returns the ID of the cluster that cluster.lock belongs to, or "" if it belongs to none yet.
func LockedID(lock cluster.Lock) string {
	if lock.CA == "" {
		return ""
	}
	return cmp.Or(lock.FirstCA, lock.CA)
}

func newRotationID() string { return strings.ToLower(rand.Text()[:8]) }

// BeginRotation generates the new keys, and starts the first pass.
func (r *Record) BeginRotation(names []string, algorithm string, now time.Time) error {
	id := newRotationID()
	if err := r.keys.GenerateStandby(names, id, algorithm, now.UTC().Truncate(time.Second)); err != nil {
		return err
	}
	if slices.Contains(names, ClusterCA) {
		r.FirstCA = r.ID()
	}
	r.History = KeyHistory{r.History.Epoch + 1, id, &Rotation{Keys: names, Pass: Trust}}
	return nil
}

// NextPass starts the pass after this one, which must not be the last.
func (r *Record) NextPass() error {
	next := *r.History.Rotation
	next.Pass = map[Pass]Pass{Trust: Issue, Issue: Drop}[next.Pass]
	return r.moveTo(r.History.Epoch+1, next)
}

// AbandonRotation turns back to the old keys. The drop must not have begun.
func (r *Record) AbandonRotation() error {
	next := *r.History.Rotation
	if next.Abandoned = true; next.Pass == Trust {
		next.Pass = Drop // nothing has used the new keys
	}
	return r.moveTo(r.History.Epoch+1, next)
}

// CatchUpWithRotation moves on to the pass that another copy of this state has reached, and reports whether that is a later one.
func (r *Record) CatchUpWithRotation(other KeyHistory) (bool, error) {
	if r.History.Rotation == nil || other.Rotation == nil || other.RotationID != r.History.RotationID || other.Epoch <= r.History.Epoch {
		return false, nil
	}
	next := *other.Rotation
	next.Keys = r.History.Rotation.Keys
	return true, r.moveTo(other.Epoch, next)
}

func (r *Record) moveTo(epoch int, next Rotation) error {
	if next.UsesNewKeys() != r.History.Rotation.UsesNewKeys() {
		if next.Has(EtcdCA) {
			r.FormerEtcdCAs = append(r.FormerEtcdCAs, r.EtcdCAFingerprint())
		}
		if err := r.keys.SwapStandby(); err != nil {
			return err
		}
	}
	// Every Secret has been written again by now.
	if next.Has(SecretsKey) && next.Pass == Drop && !next.Abandoned {
		r.keys.ReadSecretsWith(nil)
	}
	r.History.Epoch, r.History.Rotation = epoch, &next
	return nil
}

// EndRotation forgets the keys that no node has any more.
func (r *Record) EndRotation() {
	r.keys.ForgetStandby(r.History.Rotation.Keys...)
	r.History.Rotation = nil
}

// leaveOutOfRotation is for a CA that is about to be replaced outright, after which no other may be trusted.
func (r *Record) leaveOutOfRotation(ca string) {
	if rotation := r.History.Rotation; rotation.Has(ca) {
		r.keys.ForgetStandby(ca)
		if rotation.Keys = slices.DeleteFunc(rotation.Keys, func(name string) bool { return name == ca }); len(rotation.Keys) == 0 {
			r.EndRotation()
		}
	}
}

// IsBehind reports whether the cluster's copy of the history shows a pass or a rotation that this state knows nothing of.
func (h KeyHistory) IsBehind(other KeyHistory) bool {
	return other.Epoch > h.Epoch || other.Epoch == h.Epoch && other.RotationID != h.RotationID && h.RotationID != "" // a recovered state has none
}
