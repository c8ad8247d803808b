package project

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/bucket"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/s3url"
	"example.com/bootsmith/internal/base/strictyaml"
)

// OpenBucket opens an s3 URL in the store that cluster.yaml names. It reads no other secret than that store's.
func (p *Project) OpenBucket(url string) (*bucket.Folder, error) {
	location, err := s3url.Parse(url)
	if err != nil {
		return nil, fmt.Errorf("this is not an s3 URL that bootsmith can use: %w\n  Write it as s3://BUCKET/FOLDER", err)
	}
	backup := p.Cluster.Backup
	access := bucket.Access{Endpoint: backup.Endpoint, Region: backup.Region, Dial: p.Network.Dial, Roots: TrustedRoots(p.Cluster)}
	if login := backup.Credentials; login != nil {
		var accessErr, secretErr error
		access.AccessKey, accessErr = readKey(login.AccessKey)
		access.SecretKey, secretErr = readKey(login.SecretKey)
		if err := cmp.Or(accessErr, secretErr); err != nil {
			return nil, fmt.Errorf("cannot read backup.credentials: %w", err)
		}
	}
	return bucket.Open(location, access)
}

// TrustedRoots returns the system's CAs and trustedCAs, which the nodes trust too.
func TrustedRoots(c *cluster.Cluster) *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, ca := range c.TrustedCAs {
		roots.AppendCertsFromPEM([]byte(ca.Content))
	}
	return roots
}

func readKey(secret *cluster.Secret) (string, error) {
	if secret.Value != "" {
		return secret.Value, nil
	}
	value, err := secret.Read()
	return strings.TrimSpace(strictyaml.Text([]byte(value))), err
}

// A StoredBackup is one of the cluster's backups in a bucket. Its folder is named UID_SOURCE, after the UID of
// kube-system and the etcd cluster that has uploaded it.
type StoredBackup struct {
	Name  string
	Taken time.Time
}

// ClusterUID is "" for a backup that is in no such folder.
func (b StoredBackup) ClusterUID() string {
	uid, _, _ := strings.Cut(path.Dir(b.Name), "_")
	if strings.Count(uid, "-") != 4 {
		return ""
	}
	return uid
}

// StoredBackups picks out the cluster's backups, newest first. The store's clock corrects a name from the future.
func (p *Project) StoredBackups(objects []bucket.Object) (backups []StoredBackup) {
	for _, object := range objects {
		taken := kube.BackupTime(p.Cluster.Name, path.Base(object.Name))
		if taken.After(object.Stored) {
			taken = object.Stored
		}
		if !taken.IsZero() {
			backups = append(backups, StoredBackup{object.Name, taken})
		}
	}
	slices.SortStableFunc(backups, func(a, b StoredBackup) int { return b.Taken.Compare(a.Taken) })
	return backups
}
