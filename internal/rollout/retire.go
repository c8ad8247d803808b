package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
)

// Replace gives a node's machine up. The node gets new keys and a config that can only join, and its old config is revoked.
// For a machine of a pool, only the Node is deleted.
type Replace struct {
	Node cluster.Node
	// Machine names the machine, if Node is a pool.
	Machine string
	// MustBeDead is for an operator who believes that it is.
	MustBeDead bool
	// Offline skips all contact with the cluster. `wait` revokes the old config later.
	Offline bool
	// inPlan means that the other nodes' configs have just been written.
	inPlan bool

	// Rendered is the result.
	Rendered project.Rendered
}

func (a *Replace) impact() impact {
	i := impact{node: cmp.Or(a.Machine, a.Node.Name), outage: wipe, drains: live.Node.MayRunPods}
	if a.MustBeDead {
		// On a broken node, pods may never finish terminating.
		i.premise, i.drains = nodeIsDead, live.Node.ReportsReady
	}
	if a.Offline {
		i.reach = filesOnly
	}
	return i
}

func (a *Replace) run(ctx context.Context, r *Rollout, survey live.Survey) (err error) {
	p, record, name := r.p, r.p.Record(), a.impact().node
	mustFit := func(n cluster.Node) bool { return n.Name == a.Node.Name }
	rendered := []cluster.Node{a.Node}
	if !a.inPlan {
		rendered = p.AllRendered()
	}
	poolSize := survey.PoolSize(a.Node.Name)
	if a.Offline {
		record.FollowMovedMember(a.Node)
	} else if survey, err = a.prepare(ctx, r, survey, func() error { return p.DryRender(rendered, mustFit) }); err != nil {
		return err
	}
	member, isMember := survey.Etcd.Member(name)
	if a.Node.Pool {
		record.RecordPoolSize(a.Node.Name, poolSize)
	} else {
		record.Supersede(name, member.ID)
	}
	if a.Rendered, err = p.WriteConfigs(rendered, mustFit); err != nil || a.Offline {
		return err
	}
	// A successor with the etcd role removes the old member itself.
	if err := r.expel(ctx, survey, name, isMember && !a.Node.Has(cluster.RoleEtcd)); err != nil {
		return fmt.Errorf("%w\n  The new config is valid. Run `bootsmith wait` to revoke the old one", err)
	}
	return nil
}

// prepare proves that the state can be saved and the config rendered, before any pod is evicted.
func (a *Replace) prepare(ctx context.Context, r *Rollout, survey live.Survey, dryRender func() error) (live.Survey, error) {
	i := a.impact()
	node, _ := survey.Node(i.node)
	err := r.p.SaveState()
	if err == nil && i.drains(node) {
		err = dryRender()
	}
	if err != nil {
		return survey, err
	}
	if serving, _ := survey.OtherAPIServers(i.node); node.IsControlPlane() && len(serving) == 0 {
		r.p.Warn("no other API server is ready, so the API is down while %s is reprovisioned.", i.node)
	}
	return r.takeDown(ctx, i, survey)
}

// expel revokes the retired configs, and deletes a Node. The etcd member is last, because removing it may stop the API
// server in use.
func (r *Rollout) expel(ctx context.Context, survey live.Survey, name string, leavesEtcd bool) error {
	if err := (Revoke{}).run(ctx, r, survey); err != nil {
		return err
	}
	// Before the Node goes, as a kubelet that still runs may register again at once.
	if r.p.Record().Removed(name) {
		if err := r.cluster.ShutOut(ctx, name); err != nil {
			return err
		}
	}
	if err := r.cluster.DeleteNode(ctx, name); err != nil {
		return err
	}
	r.p.Changed("%s: deleted its Node", name)
	if !survey.Etcd.HasQuorum {
		return nil
	}
	if err := r.cluster.DropAbandonedLearners(ctx); err != nil || !leavesEtcd {
		return err
	}
	err := r.cluster.RemoveEtcdMember(ctx, name)
	if err == nil {
		r.p.Changed("%s: removed its etcd member", name)
	}
	return err
}

// Remove drains a node, retires and revokes its config, deletes its Node and takes it out of etcd.
type Remove struct {
	Node string
	// BeforeMemberLeaves is called first if the node is an etcd member. The gate is passed again afterwards.
	BeforeMemberLeaves func(context.Context, *live.Client)

	// These are the result. Stopped means that the machine was told to stop its kubelet and delete its keys.
	StillListed, Stopped, HadEtcd bool
}

func (a *Remove) impact() impact {
	return impact{node: a.Node, outage: removal, drains: live.Node.MayRunPods, mends: true}
}

func (a *Remove) run(ctx context.Context, r *Rollout, survey live.Survey) (err error) {
	p := r.p
	if err := p.SaveState(); err != nil {
		return err
	}
	if _, isMember := survey.Etcd.Member(a.Node); isMember && survey.Etcd.HasQuorum {
		a.BeforeMemberLeaves(ctx, r.Live)
		if survey, err = r.admit(ctx, a.impact()); err != nil {
			return err
		}
	}
	if survey, err = r.takeDown(ctx, a.impact(), survey); err != nil {
		return err
	}
	node, _ := survey.Node(a.Node)
	_, isMember := survey.Etcd.Member(a.Node)
	a.StillListed, a.HadEtcd = node.Listed, isMember || slices.Contains(node.Roles, cluster.RoleEtcd)
	if !p.Record().Removed(a.Node) || node.Registered() {
		p.Record().Remove(a.Node)
	}
	if err := p.SaveRetirement(); err != nil {
		return err
	}
	// Or the machine would register again at its next boot.
	if node.MayRunPods() {
		host := r.host(node)
		err := host.Retire(ctx)
		host.Close()
		if a.Stopped = err == nil; !a.Stopped {
			p.Warn("could not stop the kubelet of %s: %v.", a.Node, err)
		}
	}
	if err := r.expel(ctx, survey, a.Node, isMember); err != nil {
		return refusal.Unfinished.For(a.Node, "%v", err)
	}
	if !survey.Etcd.HasQuorum && (facts{survey: survey, machine: node}).mayHaveRole(cluster.RoleEtcd) {
		p.Warn("etcd cannot be reached from here, so if %s is an etcd member, it was not removed. Run this command again when etcd answers.", a.Node)
	}
	return nil
}

// RetirePool revokes every config of a pool except the latest, or all of them if cluster.yaml no longer lists the pool.
type RetirePool struct {
	routine
	Pool   string
	Listed bool
}

func (a RetirePool) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	record := r.p.Record()
	if a.Listed {
		// Once their key is retired, the pool's machines could no longer prove that they are its own.
		var kept []string
		for _, machine := range survey.Nodes {
			if machine.Pool == a.Pool && !machine.Listed && r.Live.ProvesPool(machine, a.Pool) {
				if err := r.renewPoolProof(ctx, machine, a.Pool); err != nil {
					return err
				}
				kept = append(kept, machine.Name)
			}
		}
		if len(kept) > 0 {
			r.p.Changed("These machines stay in the pool: %s. If one is not yours, delete its Node.", words.Some(kept))
		}
		record.RetireThrough(a.Pool, record.Newest(a.Pool)-1)
	} else if !record.Removed(a.Pool) {
		record.Remove(a.Pool)
	}
	if err := r.p.SaveRetirement(); err != nil {
		return err
	}
	if admission, err := r.Live.Admission(ctx); err == nil && len(admission.Revoke) == 0 {
		r.p.Changed("The older configs of %s were revoked already.", a.Pool)
	}
	if err := (Revoke{}).run(ctx, r, survey); err != nil {
		return refusal.Unfinished.For(a.Pool, "%v", err)
	}
	return nil
}

// renewPoolProof gives a Node that has proven its pool the proof of that pool's newest key.
func (r *Rollout) renewPoolProof(ctx context.Context, machine live.Node, pool string) error {
	keys := r.p.Record().Keyring().PoolKeys(pool)
	if proof := live.PoolProof(keys[0], machine.Name); machine.Object().Labels[kube.PoolProofLabel] != proof {
		return r.cluster.UpdateNode(ctx, machine.Name, func(node *core.Node) { node.Labels[kube.PoolProofLabel] = proof })
	}
	return nil
}
