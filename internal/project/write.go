package project

import (
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/render"
)

// Rendered is the result of every workflow that writes configs.
type Rendered struct {
	Cluster *cluster.Cluster
	Nodes   []cluster.Node
	// NewKeys means that this was the cluster's first render.
	NewKeys bool
	// Changed says whether any file was written.
	Changed bool
	// Publishes says whether any of the configs must be published under userData.pointer.
	Publishes bool
	// FoundUntil is the deadline for the configs to bootstrap a new cluster. It is zero if they can only join one.
	FoundUntil time.Time

	// Expiries has, for each of Nodes, when its config expires.
	Expiries []time.Time
}

// WriteConfigs renders the nodes and commits the result. It stages every file, saves the state and
// then cluster.lock, renames the configs into place, and writes the manifest last. In this order,
// a crash never leaves a config that the saved state cannot render again.
//
// If a node's user data is too large or would expose the cluster's keys, that is an error for the nodes that
// needsUserData picks. Any other node is then left without user data.
func (p *Project) WriteConfigs(nodes []cluster.Node, needsUserData func(cluster.Node) bool) (Rendered, error) {
	result := Rendered{Cluster: p.Cluster, Nodes: nodes, NewKeys: p.State.Fingerprint() == "", Expiries: make([]time.Time, len(nodes))}
	hostDigests, err := p.hostDigests(nodes)
	if err != nil {
		return result, err
	}
	for name, digest := range hostDigests {
		p.Record().RekeyHost(name, digest, p.IssuedEtcdCertificate(name))
	}
	var done atomic.Int64
	stopTracking := func() {}
	if p.TrackRender != nil {
		stopTracking = p.TrackRender(len(nodes), &done)
	}
	defer stopTracking()
	batch, digests, deliveries := p.Out.Begin(), make([]string, len(nodes)), make([]string, len(nodes))
	defer batch.Discard()
	var publishes atomic.Bool
	err = p.eachConfig(nodes, needsUserData, func(i int, config render.Config) (err error) {
		done.Add(1)
		if output.IsPublished(config) {
			publishes.Store(true)
		}
		result.Expiries[i], deliveries[i] = config.NotAfter, output.DeliveryDigest(config)
		digests[i], err = batch.Add(nodes[i].Name, p.Record().Newest(nodes[i].Name), config)
		return err
	})
	if err != nil {
		return result, err
	}
	p.recordHosts(nodes, hostDigests)
	for i, node := range nodes {
		p.Record().RecordRendered(p.Cluster, node, digests[i], deliveries[i])
	}

	stopTracking()
	if err := p.SaveState(download.All(p.Cluster)...); err != nil {
		return result, err
	}
	p.Tell(Progress, p.reissued...)
	p.reissued = nil
	if result.NewKeys {
		p.reportNewKeys()
	}
	listed := map[string]bool{}
	for _, name := range NodeNames(p.Cluster) {
		listed[name] = true
	}
	changes, err := p.commitOutput(batch, func(node string) bool { return listed[node] })
	result.Changed, result.Publishes = len(changes.Written) > 0, publishes.Load()
	if !p.Record().Running() && p.Record().CanFound(p.Now) {
		result.FoundUntil = p.Record().FoundingDeadline()
	}
	return result, err
}

// commitOutput commits a batch. It keeps the files of a node outside the
// batch only if the node is wanted and its config is not retired. It withdraws the configs of joined nodes.
func (p *Project) commitOutput(batch *output.Batch, wanted func(node string) bool) (output.Changes, error) {
	p.reconcileArmings() // also before the commit, to tie each arming to the config that was armed
	oldestValid, withdrawn := p.Record().Generations(), p.stillPublished()
	changes, err := batch.Commit(p.Cluster, p.State, func(file output.Entry) bool {
		isValid := file.Generation >= oldestValid[file.Node] && file.Generation <= p.Record().Newest(file.Node)
		return wanted(file.Node) && isValid && !slices.Contains(withdrawn, file)
	})
	if err != nil {
		return changes, err
	}
	inOutput := func(files []string) (paths []string) {
		for _, file := range files {
			paths = append(paths, filepath.Join(p.OutDir(), file))
		}
		return paths
	}
	p.Tell(FilesRemoved, inOutput(changes.Removed)...)
	p.Tell(FilesWritten, inOutput(changes.Written)...)
	p.warnOfWithdrawal(withdrawn)
	p.reconcileArmings()
	return changes, nil
}

// stillPublished lists the files in the output's publish directory whose control plane or etcd member has joined.
func (p *Project) stillPublished() []output.Entry {
	isAwaited := func(file output.Entry) bool { return !p.Record().Joined(file.Node) }
	return slices.DeleteFunc(p.Out.Manifest().In(output.PublishDir), isAwaited)
}

func (p *Project) warnOfWithdrawal(files []output.Entry) {
	if len(files) == 0 || p.Cluster.UserData.UploadTo != "" {
		return
	}
	var nodes []string
	for _, file := range files {
		nodes = append(nodes, file.Node)
	}
	slices.Sort(nodes)
	p.Warn("a control plane or etcd member needs no published config once it has joined, and that config holds the cluster's keys.\n"+
		"  Delete every config of %s that you have uploaded. With Terraform, render, export and apply again.", words.Some(nodes))
}

// WithdrawJoined deletes from the publish directory the configs of the control planes and etcd members that have
// joined. The state must be saved, and the output open.
func (p *Project) WithdrawJoined() error {
	if len(p.stillPublished()) == 0 {
		return nil
	}
	return p.pruneOutput()
}

// SaveRetirement saves the state, and deletes from the output directory the configs that it has retired.
func (p *Project) SaveRetirement() error {
	if err := p.SaveState(); err != nil || len(p.Out.Manifest().Files) == 0 {
		return err
	}
	return p.pruneOutput()
}

func (p *Project) pruneOutput() error {
	batch := p.Out.Begin()
	defer batch.Discard()
	_, err := p.commitOutput(batch, func(string) bool { return true })
	return err
}

// reconcileArmings disarms machines whose config has changed. It ignores errors, because the
// armings may belong to another user, and `serve` checks each arming itself.
func (p *Project) reconcileArmings() {
	if ledger := netboot.OpenLedger(p.OutDir()); ledger.InUse() {
		if rack, err := netboot.OpenRack(p.OutDir()); err == nil {
			ended, _ := ledger.Reconcile(rack, p.Now)
			for _, name := range ended {
				p.Warn("%s is no longer armed: its keys, roles, OS, disk or MAC address have changed since it was armed.", name)
			}
		}
	}
}

func (p *Project) reportNewKeys() {
	c, recipients := p.Cluster, p.Cluster.Secrets.Recipients
	if len(recipients) == 0 {
		p.Changed("Generated the keys of %s in %s. Back up that directory and keep it secret. Commit %s.", c.Name, p.StateDir(), c.Lock.Path)
		return
	}
	p.Changed("Generated the keys of %s in %s, encrypted to %s. Commit that directory and %s.", c.Name, p.StateDir(), words.Plural(len(recipients), "recipient"), c.Lock.Path)
	p.WarnIfLockedOut()
}

// WarnIfLockedOut warns if the operator has no key to the state that was just saved.
func (p *Project) WarnIfLockedOut() {
	if recipients := p.Cluster.Secrets.Recipients; len(recipients) > 0 {
		if err := agefile.CheckOwnKey(recipients); err != nil {
			p.Warn("you may not be able to open the state again: %v.\n  Before you boot a machine or delete any copy of the keys, run `bootsmith certs --offline` to check that you can.", err)
		}
	}
}
