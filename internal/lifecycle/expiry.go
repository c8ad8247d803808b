package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"example.com/bootsmith/internal/base/words"
)

// CAs returns the names of the CAs. The cluster works without the last, but for its aggregated APIs.
func CAs() []string { return []string{ClusterCA, EtcdCA, FrontProxyCA} }

// An ExpiredError means that a CA can issue nothing any more. Its text names the way back.
type ExpiredError struct {
	// CA is one of CAs.
	CA          string
	Expiry, Now time.Time
	adopted     bool
	etcdWorks   bool // whether etcd still accepts clients
}

func (e *ExpiredError) Error() string {
	advice := "Otherwise run `bootsmith restore`, which replaces the CA. Give it a backup or, to keep the newest data,\n" +
		"  a copy of an etcd member's /var/lib/etcd. See docs/certificates.md"
	switch {
	case e.adopted:
		advice = "Otherwise give the cluster a new CA with the tool that created it, and adopt it again in a new folder"
	case e.CA == FrontProxyCA:
		advice = "Otherwise run `bootsmith certs rotate " + FrontProxyCA + "`"
	case e.etcdWorks:
		advice = "Otherwise run `bootsmith backup`, which still works, and then `bootsmith restore --force` on that backup,\n" +
			"  which replaces the CA. See docs/certificates.md"
	}
	return fmt.Sprintf("the CA %s expired on %s, and today is %s\n"+
		"  If that is not today, correct this machine's clock. If a colleague has replaced the CA, pull the newest state.\n  %s",
		e.CA, words.Date(e.Expiry), words.Date(e.Now), advice)
}

// ExpiredCAs returns those of CAs that have expired.
func (r *Record) ExpiredCAs(now time.Time) []string {
	return slices.DeleteFunc(CAs(), func(name string) bool {
		expiry := r.CAExpiry(name)
		return expiry.IsZero() || now.Before(expiry)
	})
}

// CAExpiry returns when one of CAs expires, or zero if the state does not have it.
func (r *Record) CAExpiry(name string) time.Time {
	if r.keys == nil {
		return time.Time{}
	}
	return r.keys.CAExpiry(name)
}

// CheckCAs returns an *ExpiredError if one of the named CAs has expired.
func (r *Record) CheckCAs(now time.Time, names ...string) error {
	expired := r.ExpiredCAs(now)
	for _, name := range expired {
		if slices.Contains(names, name) {
			return &ExpiredError{name, r.CAExpiry(name), now, r.Adopted(), !slices.Contains(expired, EtcdCA)}
		}
	}
	return nil
}

// replaceCAs is a rotation with no passes, for machines that are all built anew. Nothing can trust an expired CA,
// so no overlap is possible.
func (r *Record) replaceCAs(names []string, algorithm string, now time.Time) error {
	if len(names) == 0 {
		return nil
	}
	if slices.Contains(names, ClusterCA) {
		r.FirstCA = r.ID()
	}
	if slices.Contains(names, EtcdCA) {
		r.FormerEtcdCAs = append(r.FormerEtcdCAs, r.EtcdCAFingerprint())
	}
	if len(r.CAsOfRestore) == 0 {
		r.History.Epoch++
	}
	r.History.RotationID = newRotationID()
	for _, name := range names {
		r.leaveOutOfRotation(name)
		if err := r.keys.ReplaceCA(name, r.History.RotationID, algorithm, now.UTC().Truncate(time.Second)); err != nil {
			return fmt.Errorf("replacing the CA %s: %w", name, err)
		}
	}
	return nil
}

// replaceExpiredCAsInRestore leaves out etcd's CA, which every restore replaces.
func (r *Record) replaceExpiredCAsInRestore(algorithm string, now time.Time) error {
	expired := slices.DeleteFunc(r.ExpiredCAs(now), func(name string) bool { return name == EtcdCA })
	err := r.replaceCAs(expired, algorithm, now)
	r.CAsOfRestore = append(r.CAsOfRestore, expired...)
	return err
}

// RestoreNeedsNewWorkers reports whether an unconfirmed restore has a cluster CA that no running machine trusts.
func (r *Record) RestoreNeedsNewWorkers() bool { return slices.Contains(r.CAsOfRestore, ClusterCA) }
