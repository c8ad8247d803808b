package pki

// Generations returns the oldest valid generation of every node and pool that
// the state has ever held. All earlier generations are retired.
func (s *State) Generations() map[string]int { return s.life().Generations() }

// MarkRunning records the cluster as running. No config changes until the
// etcd members change; from then on, every config can only join.
func (s *State) MarkRunning() { s.life().MarkRunning() }
