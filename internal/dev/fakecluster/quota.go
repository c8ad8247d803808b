package fakecluster

import (
	"errors"
	"net/http"
)

// A member's database holds the cluster's objects, the history until that is compacted, and free pages until it is defragmented.
const (
	usualDataSize = 5 << 20
	// EtcdQuota is the quota of every member.
	EtcdQuota = 2 << 30
)

var errNoSpace = errors.New("etcdserver: mvcc: database space exceeded")

// GrowEtcd sets how many bytes of objects and of history etcd holds. At its quota, it raises the alarm, and the API
// refuses every write of a client. The fake's own kubelets and controllers go on.
func (c *Cluster) GrowEtcd(data, history int64) {
	c.locked(func() {
		etcd := c.newest()
		etcd.data, etcd.history = data, history
		for _, m := range etcd.members {
			m.dbSize = max(m.dbSize, etcd.inUse())
			etcd.isFull = etcd.isFull || m.dbSize >= EtcdQuota
		}
	})
}

func (e *etcdCluster) inUse() int64 { return usualDataSize + e.data + e.history }

func (e *etcdCluster) checkSpace(r *http.Request) error {
	if e.isFull && r.Method != http.MethodGet && r.Method != http.MethodDelete {
		return errNoSpace
	}
	return nil
}

func (m *Machine) compact(etcdRequest) (any, *etcdError) {
	m.etcd.history = 0
	return struct{}{}, nil
}

func (m *Machine) defragment(request etcdRequest) (any, *etcdError) {
	m.tell(request.from, Defragments)
	m.member.dbSize = m.etcd.inUse()
	return struct{}{}, nil
}

func (m *Machine) alarm(request etcdRequest) (any, *etcdError) {
	type alarm struct {
		MemberID uint64 `json:"memberID,string"`
		Alarm    string `json:"alarm"`
	}
	var raised struct {
		Alarms []alarm `json:"alarms,omitempty"`
	}
	if m.etcd.isFull {
		raised.Alarms = []alarm{{m.etcd.members[0].id, "NOSPACE"}}
	}
	m.etcd.isFull = m.etcd.isFull && request.Action != "DEACTIVATE"
	return raised, nil
}
