package ops

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/render"
)

// RenderOptions configures Render.
type RenderOptions struct {
	// Nodes lists the nodes and pools to render. If it is empty, all are rendered.
	Nodes []string
	// Running records the cluster as running.
	Running bool
	// CatchUp accepts a stale state, and raises its generations to those in cluster.lock and the output directory.
	CatchUp bool
	// Migrated lists the lifecycle.FixedKeys that the operator has changed in the cluster by hand.
	Migrated []string
}

// Rendered is the result of every workflow that writes configs.
type Rendered struct {
	Cluster *cluster.Cluster
	Nodes   []cluster.Node
	// NewKeys means that this was the cluster's first render.
	NewKeys bool
	// Changed says whether any file was written.
	Changed bool
	// FoundUntil is the deadline for the configs to bootstrap a new cluster. It is zero if they can only join one.
	FoundUntil time.Time

	expiries []time.Time // of each of Nodes
}

// Render writes the configs. The first render also generates the cluster's keys. It never uses the network.
func Render(p *Project, options RenderOptions) (Rendered, error) {
	s, err := p.open(changeFiles)
	if err != nil {
		return Rendered{}, err
	}
	defer s.close()
	if err := s.openState(); err != nil {
		return Rendered{}, err
	}
	nodes, err := s.pickRendered(options.Nodes...)
	if err != nil {
		return Rendered{}, err
	}
	if s.life().Adopted() && len(options.Nodes) == 0 {
		s.progress("%s is an adopted cluster, so its control planes and etcd members get no config.", s.cluster.Name)
	}
	if err := s.applyRenderOptions(options); err != nil {
		return Rendered{}, err
	}
	rendered, err := s.writeConfigs(nodes)
	if err == nil {
		s.warnOfExpiry(rendered)
		s.warnOfVersionChange()
		s.warnIfCannotBootstrap()
	}
	return rendered, err
}

// applyRenderOptions records in the state what the options say about the cluster, and checks that the state is current.
func (s *session) applyRenderOptions(options RenderOptions) error {
	if options.Running && s.state.Fingerprint() == "" {
		return fmt.Errorf("no cluster can be running, as there is no state in %s yet\n  Leave out --running, or point --state at the cluster's state directory", s.StateDir())
	} else if options.Running {
		s.life().MarkRunning()
	}
	if options.CatchUp {
		if err := s.catchUpWithFiles(); err != nil {
			return err
		}
	}
	if err := s.checkStateIsCurrent(); err != nil {
		return err
	}
	for _, key := range options.Migrated {
		s.life().AcceptMigration(s.cluster, key)
	}
	return nil
}

// writeConfigs renders the nodes and commits the result. It stages every file, saves the state and
// then cluster.lock, renames the configs into place, and writes the manifest last. In this order,
// a crash never leaves a config that the saved state cannot render again.
func (s *session) writeConfigs(nodes []cluster.Node) (Rendered, error) {
	result := Rendered{Cluster: s.cluster, Nodes: nodes, NewKeys: s.state.Fingerprint() == "", expiries: make([]time.Time, len(nodes))}
	var done atomic.Int64
	stopTracking := func() {}
	if s.TrackRender != nil {
		stopTracking = s.TrackRender(len(nodes), &done)
	}
	defer stopTracking()
	reissued, err := s.state.Update(s.cluster, s.now)
	if err != nil {
		return result, err
	}
	batch, digests, deliveries := s.out.Begin(), make([]string, len(nodes)), make([]string, len(nodes))
	defer batch.Discard()
	err = eachConfig(s.cluster, s.state, nodes, func(i int, config render.Config) (err error) {
		done.Add(1)
		result.expiries[i], deliveries[i] = config.NotAfter, output.DeliveryDigest(config)
		digests[i], err = batch.Add(nodes[i].Name, s.life().Newest(nodes[i].Name), config)
		return err
	})
	if err != nil {
		return result, err
	}
	for i, node := range nodes {
		s.life().RecordRendered(node.Name, digests[i], deliveries[i])
	}

	stopTracking()
	if err := s.saveState(download.All(s.cluster)...); err != nil {
		return result, err
	}
	if s.report(Progress, reissued...); result.NewKeys {
		s.reportNewKeys()
	}
	listed := map[string]bool{}
	for _, name := range NodeNames(s.cluster) {
		listed[name] = true
	}
	changes, err := s.commitOutput(batch, func(node string) bool { return listed[node] })
	if result.Changed = len(changes.Written) > 0; !s.life().Running() && s.life().CanFound(s.now) {
		result.FoundUntil = s.life().FoundingDeadline()
	}
	return result, err
}

// commitOutput commits a batch. It keeps the files of a node outside the
// batch only if the node is wanted and its config is not retired.
func (s *session) commitOutput(batch *output.Batch, wanted func(node string) bool) (output.Changes, error) {
	s.reconcileArmings() // also before the commit, to tie each arming to the config that was armed
	oldestValid := s.life().Generations()
	changes, err := batch.Commit(s.cluster, s.state, func(file output.Entry) bool {
		return wanted(file.Node) && file.Generation >= oldestValid[file.Node] && file.Generation <= s.life().Newest(file.Node)
	})
	if err != nil {
		return changes, err
	}
	inOutput := func(files []string) (paths []string) {
		for _, file := range files {
			paths = append(paths, filepath.Join(s.OutDir(), file))
		}
		return paths
	}
	s.report(FilesRemoved, inOutput(changes.Removed)...)
	s.report(FilesWritten, inOutput(changes.Written)...)
	s.reconcileArmings()
	return changes, nil
}

// removeRetiredConfigs deletes retired configs from the output directory.
func (s *session) removeRetiredConfigs() error {
	if len(s.out.Manifest().Files) == 0 {
		return nil
	}
	batch := s.out.Begin()
	defer batch.Discard()
	_, err := s.commitOutput(batch, func(string) bool { return true })
	return err
}

// reconcileArmings disarms machines whose config has changed. It ignores errors, because the
// armings may belong to another user, and `serve` checks each arming itself.
func (s *session) reconcileArmings() {
	if ledger := netboot.OpenLedger(s.OutDir()); ledger.InUse() {
		if rack, err := netboot.OpenRack(s.OutDir()); err == nil {
			ended, _ := ledger.Reconcile(rack, s.now)
			for _, name := range ended {
				s.warn("%s is no longer armed: its keys, roles, OS, disk or MAC address have changed since it was armed.", name)
			}
		}
	}
}

func (s *session) reportNewKeys() {
	c, recipients := s.cluster, s.cluster.Secrets.Recipients
	if len(recipients) == 0 {
		s.changed("Generated the keys of %s in %s. Back up that directory and keep it secret. Commit %s.", c.Name, s.StateDir(), c.Lock.Path)
		return
	}
	s.changed("Generated the keys of %s in %s, encrypted to %s. Commit that directory and %s.", c.Name, s.StateDir(), words.Plural(len(recipients), "recipient"), c.Lock.Path)
	s.warnIfLockedOut()
}

func (s *session) warnIfLockedOut() {
	if recipients := s.cluster.Secrets.Recipients; len(recipients) > 0 {
		if err := agefile.CheckOwnKey(recipients); err != nil {
			s.warn("you may not be able to open the state again: %v.\n  Before you boot a machine or delete any copy of the keys, run `bootsmith certs --offline` to check that you can.", err)
		}
	}
}

// ExpiryWarningDays is how many days before a config or a certificate expires bootsmith starts to warn.
const ExpiryWarningDays = 30

func (s *session) warnOfExpiry(r Rendered) {
	var warnings []string
	for i, node := range r.Nodes {
		if end := r.expiries[i]; end.Before(s.now.AddDate(0, 0, ExpiryWarningDays)) {
			warnings = append(warnings, fmt.Sprintf("the config of %s expires on %s. `bootsmith certs renew` extends it.", node.Name, words.Date(end)))
		}
	}
	s.report(Warning, warnings...)
}

func (s *session) warnOfVersionChange() {
	if oldest, _ := s.life().Versions(); oldest != "" && oldest != s.cluster.Kubernetes.Version && !s.life().Adopted() {
		s.progress("These configs have Kubernetes %s, and the cluster was last seen running %s. `bootsmith apply` upgrades it in place, and `bootsmith upgrade` replaces its machines in a safe order.",
			s.cluster.Kubernetes.Version, oldest)
	}
}

// warnIfCannotBootstrap warns if the cluster is not recorded as running and these configs cannot bootstrap it.
func (s *session) warnIfCannotBootstrap() {
	if s.life().Running() || s.life().CanFound(s.now) {
		return
	}
	cause := "An etcd member was replaced, so these configs can only join a cluster."
	if deadline := s.life().FoundingDeadline(); !deadline.IsZero() && !s.now.Before(deadline) {
		cause = "The deadline to bootstrap a new cluster passed on " + words.Date(deadline) + ", so these configs can only join a cluster."
	}
	if s.life().Restoring() {
		s.progress("%s If the cluster was not restored, run `bootsmith restore` again.", cause)
	} else {
		s.progress("%s If the cluster was never bootstrapped, run `bootsmith refound` and render again.", cause)
	}
}

// NetworkBoots reports whether any of the nodes has a MAC address to boot from.
func (r Rendered) NetworkBoots() bool {
	return slices.ContainsFunc(r.Nodes, func(n cluster.Node) bool { return n.MAC != "" })
}

// BootsUnpinnedImage reports whether any of the nodes would network-boot an OS image that has no pinned digest.
func (r Rendered) BootsUnpinnedImage() bool {
	return slices.ContainsFunc(r.Nodes, func(n cluster.Node) bool {
		return n.MAC != "" && checkPinned([]pxe.Machine{pxe.Describe(r.Cluster, n)}) != nil
	})
}
