package fakecluster

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
)

const reportsPrefix = "/bootsmith/backups/"

func (m *Machine) setting(file, name string) string {
	return unpack.Files{unpack.NodeEnv: m.files[file].Content}.Setting(name)
}

// SaveSnapshots stands in for one round of backup.sh and upload.sh on each control plane that reaches etcd. It deletes none.
func (c *Cluster) SaveSnapshots() {
	c.locked(func() {
		uploaded := map[*etcdCluster]string{}
		for _, m := range c.apiServers {
			if m.apiServerWorks() && m.setting(unpack.NodeEnv, "BACKUP_EVERY") != "" {
				assert.NoError(c.t, m.saveSnapshot(uploaded))
			}
		}
	})
}

func (m *Machine) saveSnapshot(uploaded map[*etcdCluster]string) error {
	saved := m.etcd.store.copy()
	database, err := buildDatabase(saved, etcdVersionFor(m.config))
	if err != nil {
		return err
	}
	checksum := sha256.Sum256(database)
	file, name := slices.Concat(database, checksum[:]), kube.BackupName(m.setting(unpack.NodeEnv, "CLUSTER_NAME"), time.Now().Add(m.skew))
	m.cluster.snapshots[string(file)] = saved
	if m.snapshots == nil {
		m.snapshots = map[string]string{}
	}
	m.snapshots[name] = string(file)
	if target := m.uploadTarget(); target.url != "" && uploaded[m.etcd] == "" {
		uploaded[m.etcd] = name + ".age"
		err = m.upload(target, name+".age", file)
	}
	m.etcd.reports[m.Name()] = name + "|" + uploaded[m.etcd] + "|"
	return err
}

type uploadTarget struct{ url, recipients string }

func (m *Machine) uploadTarget() uploadTarget {
	const env = nodespec.EtcDir + "upload.env"
	return cmp.Or(uploadTarget{m.setting(env, "BACKUP_TO"), m.setting(env, "RECIPIENTS")}, m.cluster.firstTarget)
}

// BackdateUploads has a machine whose config names no bucket upload where the others do, as if its config did.
// It returns the function that ends that.
func (c *Cluster) BackdateUploads() (end func()) {
	c.locked(func() {
		for _, m := range c.apiServers {
			c.firstTarget = m.uploadTarget()
		}
	})
	return func() { c.locked(func() { c.firstTarget = uploadTarget{} }) }
}

func (m *Machine) upload(target uploadTarget, name string, file []byte) error {
	var encrypted bytes.Buffer
	writer, err := agefile.Writer(&encrypted, strings.Split(target.recipients, ","))
	if err != nil {
		return err
	}
	_, err = writer.Write(file)
	err = errors.Join(err, writer.Close())
	to, uid := strings.TrimPrefix(target.url, "s3://backups/"), m.etcd.store.get(namespaces, "", metav1.NamespaceSystem).GetUID()
	m.cluster.objects[fmt.Sprintf("%s/%s_%d/%s", to, uid, m.etcd.id, name)] = storedObject{encrypted.Bytes(), time.Now()}
	return err
}

// ReportBackup sets what a node has told of its backups, as backup.sh writes it.
func (c *Cluster) ReportBackup(node, report string) {
	c.locked(func() { c.newest().reports[node] = report })
}

func (m *Machine) rangeKeys(request etcdRequest) (any, *etcdError) {
	if string(request.Key) != reportsPrefix {
		return m.rangeSecrets(request)
	}
	type pair struct{ Key, Value []byte }
	var page struct{ KVs []pair }
	for _, node := range slices.Sorted(maps.Keys(m.etcd.reports)) {
		page.KVs = append(page.KVs, pair{[]byte(reportsPrefix + node), []byte(m.etcd.reports[node])})
	}
	return page, nil
}

// readSnapshot stands in for snapshot.sh.
func (m *Machine) readSnapshot(name string) string {
	if name == "" {
		return strings.Join(slices.Sorted(maps.Keys(m.snapshots)), "\n")
	}
	return m.snapshots[name]
}
