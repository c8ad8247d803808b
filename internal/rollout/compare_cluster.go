package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/rollout/internal/change"
)

// kubeadmComponents can be compared only by the kubeadm of the wanted Kubernetes version.
var kubeadmComponents = []string{nodespec.StoredKubeadm, nodespec.StoredKubelet, nodespec.KubeProxy, nodespec.CoreDNS}

// A clusterComparison compares cluster-wide components with the live cluster, and fills in a plan.
type clusterComparison struct {
	*Rollout
	leader change.Leader
	plan   *plan.Plan
	// listed is the inventory so far. recorded means that an earlier `apply` has made it.
	listed   live.Inventory
	recorded bool
}

// compareCluster plans the cluster-wide components. controlPlanes has the comparison of each that can lead.
func (r *Rollout) compareCluster(ctx context.Context, p *plan.Plan, controlPlanes []*plan.Comparison, scope Scope) (err error) {
	c := clusterComparison{Rollout: r, plan: p, listed: p.Applied.Inventory, recorded: p.Applied.Objects != nil}
	if !c.recorded {
		if c.listed, err = r.Live.BootInventory(ctx); err != nil {
			return err
		}
	}
	r.leader = change.Leader{Comparison: controlPlanes[0], Downloaded: map[string]string{}}
	for _, controlPlane := range controlPlanes {
		if maps.Copy(r.leader.Downloaded, controlPlane.DownloadedAddons()); !c.recorded {
			controlPlane.AddToInventory(c.listed)
		}
	}
	// What is not compared stays listed, before the control planes lose the files that name it.
	p.Applied.Inventory = live.Inventory{Objects: maps.Clone(c.listed.Objects), Releases: maps.Clone(c.listed.Releases)}

	stored, err := r.Live.StoredVersion(ctx)
	if err != nil {
		return err
	}
	components := slices.Clone(nodespec.Components)
	switch wanted := r.leader.Comparison.Spec.Kubernetes; {
	// A control plane's new certificates may need RBAC.
	case len(scope.Nodes) > 0:
		components = []string{nodespec.RBAC}
	case stored != wanted || !r.leader.Comparison.CanDerive():
		p.Version = &plan.VersionChange{From: stored, To: wanted}
		components = slices.DeleteFunc(components, func(name string) bool { return slices.Contains(kubeadmComponents, name) })
	// The controller manager's flags are the only cluster-wide setting that a rotation changes.
	case scope.ForRotation:
		components = []string{nodespec.RBAC, nodespec.StoredKubeadm}
	}
	c.leader = r.connectLeader(p.Leader.Live)
	defer c.leader.Close()
	if err := c.compareObjects(ctx, components); err != nil {
		return err
	}
	if slices.Contains(components, nodespec.Charts) && len(p.Uncompared) == 0 {
		err = c.compareReleases(ctx)
	}
	secrets := project.SecretMask(r.p.Cluster)
	for i := range p.Objects {
		p.Objects[i].Mask(secrets.Replace)
	}
	p.ListComponents()
	return err
}

// connectLeader returns the plan's leader, with a Host that must be closed.
func (r *Rollout) connectLeader(machine live.Node) change.Leader {
	leader := r.leader
	leader.Host = r.host(machine)
	return leader
}

// wantedObjects renders the components. One that cannot be rendered is noted in the plan, and left out.
func (c clusterComparison) wantedObjects(ctx context.Context, components []string) (all []plan.WantedObject, err error) {
	for _, component := range components {
		objects, err := c.render(ctx, component)
		if err != nil {
			c.plan.Uncompared = append(c.plan.Uncompared, plan.Uncompared{Component: component, Reason: c.p.Masked(err.Error())})
		}
		all = append(all, objects...)
	}
	return plan.MergeObjects(all)
}

func (c clusterComparison) render(ctx context.Context, component string) (all []plan.WantedObject, err error) {
	manifests, err := c.leader.Render(ctx, component)
	if err != nil {
		return nil, err
	}
	for i, manifest := range manifests {
		objects, err := unpack.Objects(manifest)
		if err != nil {
			return nil, fmt.Errorf("in manifest %d, %w", i+1, err)
		}
		for _, content := range objects {
			if err := c.Live.SetNamespace(ctx, content, meta.NamespaceDefault); err != nil {
				return nil, fmt.Errorf("%s: %w", kube.ObjectOf(content), err)
			}
			all = append(all, plan.WantedObject{Component: component, Content: content})
		}
	}
	return all, nil
}

// observe reads each wanted object, and has the API server say what applying it would change.
// It returns all the states, and those that are to be compared.
func (c clusterComparison) observe(ctx context.Context, wanted []plan.WantedObject) (all, compared []plan.ObjectState, err error) {
	all = make([]plan.ObjectState, len(wanted))
	compares := make([]bool, len(wanted))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(parallelInspections)
	for i, w := range wanted {
		group.Go(func() (err error) {
			state, object := &all[i], kube.ObjectOf(w.Content)
			state.WantedObject = w
			if state.Live, err = c.Live.ReadObject(reading, object, w.Content.GroupVersionKind().Version); err != nil {
				return fmt.Errorf("reading the %s: %w", object, err)
			}
			listed := plan.Find(c.listed.Objects[nodespec.Manifests], object)
			if compares[i], state.WasFromManifest = w.Defer(state.Live, listed), listed != nil; compares[i] {
				state.Preview, state.PreviewError = c.cluster.PreviewObject(reading, w.Content, plan.FieldManager)
			}
			return reading.Err()
		})
	}
	err = group.Wait()
	for i, state := range all {
		if compares[i] {
			compared = append(compared, state)
		}
	}
	return all, compared, err
}

func (c clusterComparison) compareObjects(ctx context.Context, components []string) error {
	wanted, err := c.wantedObjects(ctx, components)
	if err != nil {
		return err
	}
	// A manifest may change an add-on's object, so neither is known without the other.
	if len(c.plan.Uncompared) > 0 {
		wanted = slices.DeleteFunc(wanted, func(w plan.WantedObject) bool { return w.Component != nodespec.RBAC })
	}
	all, compared, err := c.observe(ctx, wanted)
	if err != nil {
		return err
	}
	c.plan.Objects = plan.CompareObjects(compared, c.plan.Version != nil)
	if len(c.plan.Uncompared) > 0 || !slices.Contains(components, nodespec.Manifests) {
		return nil
	}
	return c.takeInventory(ctx, all)
}

// takeInventory lists the wanted objects, and plans the removal of those that are listed and no longer wanted.
func (c clusterComparison) takeInventory(ctx context.Context, states []plan.ObjectState) error {
	next := map[string][]live.ListedObject{}
	everListed := slices.Concat(c.listed.Objects[nodespec.CNI], c.listed.Objects[nodespec.Manifests])
	var stillWanted []kube.Object
	for _, state := range states {
		object, component := kube.ObjectOf(state.Content), state.Component
		stillWanted = append(stillWanted, object)
		// An add-on's object stays among the manifests' until the last change of theirs is undone.
		isChanging := slices.ContainsFunc(c.plan.Objects, func(change plan.ObjectChange) bool { return change.Object == object })
		if state.FromManifest || isChanging && state.WasFromManifest {
			component = nodespec.Manifests
		}
		if slices.Contains(plan.InventoriedComponents, component) {
			next[component] = append(next[component], state.Entry(plan.Find(everListed, object), c.recorded, isChanging))
		}
	}
	for _, release := range c.leader.Comparison.Spec.Releases {
		stillWanted = append(stillWanted, kube.Object{Kind: plan.ReleaseKind, Namespace: release.Namespace, Name: release.Name})
	}
	var removals []plan.ObjectChange
	for _, component := range plan.InventoriedComponents {
		for _, entry := range c.listed.Objects[component] {
			isWanted := func(object kube.Object) bool { return plan.SameObject(object, entry.Object) }
			if slices.ContainsFunc(stillWanted, isWanted) {
				continue
			}
			current, err := c.Live.ReadObject(ctx, entry.Object, "")
			if err != nil {
				return fmt.Errorf("reading the %s: %w", entry, err)
			}
			// The manifest may have given a namespace to a kind that has none.
			if current != nil && (slices.Contains(stillWanted, kube.ObjectOf(current)) || plan.Find(next[component], kube.ObjectOf(current)) != nil) {
				continue
			}
			removal, kept := plan.ObsoleteObject{Component: component, ListedObject: entry, Live: current}.Removal(stillWanted)
			if removal != nil && removal.Action == plan.Disown {
				if _, err := c.cluster.PreviewObject(ctx, removal.Wanted, plan.FieldManager); err != nil {
					removal, kept = nil, entry.String()+" is no longer in any manifest. It stays as it is: "+plan.Quote(entry.Object, err)
				}
			}
			if c.plan.Keep(c.p.Masked(kept)); removal != nil {
				entry.Object, entry.UID = removal.Object, removal.UID
				removals, next[component] = append(removals, *removal), append(next[component], entry)
			}
		}
	}
	slices.Reverse(removals) // what was created last may need what came before it
	c.plan.Objects, c.plan.Applied.Objects = append(c.plan.Objects, removals...), next
	return nil
}
