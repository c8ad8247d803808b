package lifecycle

// IsPool reports whether the state holds a pool's certificate under this name, whether or not cluster.yaml still lists the pool.
func (r *Record) IsPool(name string) bool {
	// Only a pool enrols without a kubelet serving certificate.
	return r.keys.Holds(name, "enrol") && !r.keys.Holds(name, "kubelet-server")
}

// OnlyRunsEtcd reports whether the state holds the certificates of an etcd member that has no Node under this name.
func (r *Record) OnlyRunsEtcd(name string) bool {
	return r.keys.Holds(name, "etcd/peer") && !r.keys.Holds(name, "apiserver") && !r.keys.Holds(name, "enrol")
}
