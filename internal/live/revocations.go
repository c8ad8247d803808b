package live

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"
	rbac "k8s.io/api/rbac/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

// RevocationsPath is the collection of the ConfigMaps that record revocations.
const RevocationsPath = "/api/v1/namespaces/" + kube.RevocationNamespace + "/configmaps"

// MarksPath is the collection of the RoleBindings that revoke a config, or pause enrolment.
var MarksPath = manifests.RBACCollection("RoleBinding", kube.RevocationNamespace)

// An older release kept these in ConfigMaps, which two policies took as parameters.
const (
	OldReservations = "reserved-names"
	// OldResumedKey lifts a pause.
	OldResumedKey = "resumed"
)

var oldPolicies = []string{"bootsmith-revoked-configs", "bootsmith-reserved-names"}

// reservations keeps a name and its addresses until its node is both removed and unlisted, so that an outdated
// cluster.yaml releases none. It does not keep them for ever, because on AWS a pool's machine may inherit both.
func (c *Client) reservations(stored manifests.Reservations) manifests.Reservations {
	life, r := c.life, manifests.Reserve(c.topology, c.topology.Nodes)
	unlisted := sets.New(stored.Names...).Union(sets.KeySet(life.Nodes)).Difference(sets.New(r.Names...))
	maps.DeleteFunc(unlisted, func(name string, _ sets.Empty) bool { return life.Removed(name) || life.IsPool(name) })
	for _, line := range stored.Addresses {
		if _, node, _ := strings.Cut(line, " "); unlisted.Has(node) {
			r.Addresses = append(r.Addresses, line)
		}
	}
	r.Names = sets.List(unlisted.Insert(r.Names...))
	slices.Sort(r.Addresses)
	return r
}

// Admission is what the cluster's admission policies must be told, for them to agree with the state.
type Admission struct {
	// Revoked has each node's newest revoked generation.
	Revoked map[string]int
	// Revoke has, by node, the retired generations that lack their ConfigMap or their RoleBinding.
	Revoke map[string][]int
	// Reserved is what is reserved now, and Reserve what should be.
	Reserved, Reserve manifests.Reservations
	// ReservedVersion is the resourceVersion of their policy.
	ReservedVersion string
	// HasReservations is true if that policy is just what it should be.
	HasReservations bool
	// ShutOut names the removed nodes whose kubelets could still register.
	ShutOut []string
	// Pauses names the objects with which a restore has paused enrolment.
	Pauses []string
	// OldPolicies names an older release's policies that the cluster still has.
	OldPolicies []string
}

// IsCurrent reports whether there is nothing to tell.
func (a Admission) IsCurrent() bool {
	return len(a.Revoke)+len(a.Pauses)+len(a.ShutOut)+len(a.OldPolicies) == 0 && a.HasReservations
}

// Admission compares the cluster's revocations and reserved names with the state.
func (c *Client) Admission(ctx context.Context) (a Admission, err error) {
	if err := c.readRevocations(ctx, &a); err != nil {
		return a, fmt.Errorf("reading the revocations: %w", err)
	}
	if err := c.readPolicies(ctx, &a); err != nil {
		return a, fmt.Errorf("reading the admission policies: %w", err)
	}
	if a.ShutOut, err = c.removedAndAdmitted(ctx); err != nil {
		return a, fmt.Errorf("reading which nodes are shut out: %w", err)
	}
	return a, nil
}

func (c *Client) readRevocations(ctx context.Context, a *Admission) error {
	recorded, marked := sets.New[string](), sets.New[string]()
	a.Revoked, a.Revoke = map[string]int{}, map[string][]int{}
	_, err := wire.List[core.ConfigMapList](ctx, c.conn, RevocationsPath, meta.ListOptions{}, func(item runtime.Object) {
		stored := item.(*core.ConfigMap)
		if node, generation, ok := kube.ParseRevocation(stored.Name); ok {
			recorded.Insert(stored.Name)
			a.Revoked[node] = max(a.Revoked[node], generation)
		} else if stored.Name == OldReservations {
			a.Reserved.Names = strings.Fields(stored.Data["names"])
		} else if strings.HasPrefix(stored.Name, kube.EnrolmentPausePrefix) && stored.Data[OldResumedKey] == "" {
			a.Pauses = append(a.Pauses, stored.Name)
		}
	})
	if err != nil {
		return err
	}
	_, err = wire.List[rbac.RoleBindingList](ctx, c.conn, MarksPath, meta.ListOptions{}, func(item runtime.Object) {
		mark := item.(*rbac.RoleBinding)
		marked.Insert(mark.Name)
		if strings.HasPrefix(mark.Name, kube.EnrolmentPausePrefix) && len(mark.Subjects) > 0 {
			a.Pauses = append(a.Pauses, mark.Name)
		}
	})
	// What the cluster has recorded counts too, as this state may not know of it.
	retired := recorded.Clone()
	for node, oldestValid := range c.life.Generations() {
		for generation := 1; generation < oldestValid; generation++ {
			retired.Insert(kube.Revocation(node, generation))
		}
	}
	for name := range retired.Difference(recorded.Intersection(marked)) {
		node, generation, _ := kube.ParseRevocation(name)
		a.Revoke[node] = append(a.Revoke[node], generation)
	}
	return err
}

func (c *Client) readPolicies(ctx context.Context, a *Admission) error {
	var stored admission.ValidatingAdmissionPolicySpec
	_, err := wire.List[admission.ValidatingAdmissionPolicyList](ctx, c.conn, manifests.PoliciesPath, meta.ListOptions{}, func(item runtime.Object) {
		policy := item.(*admission.ValidatingAdmissionPolicy)
		if policy.Name == manifests.ReservationsPolicy {
			stored, a.Reserved, a.ReservedVersion = policy.Spec, manifests.ReadReservations(policy), policy.ResourceVersion
		} else if slices.Contains(oldPolicies, policy.Name) {
			a.OldPolicies = append(a.OldPolicies, policy.Name)
		}
	})
	a.Reserve = c.reservations(a.Reserved)
	wanted := a.Reserve.Policy().Spec
	a.HasReservations = slices.Equal(stored.Variables, wanted.Variables) && slices.Equal(stored.Validations, wanted.Validations)
	return err
}

// removedAndAdmitted leaves out a name that has a Node, as a newer state may have given that to another machine.
func (c *Client) removedAndAdmitted(ctx context.Context) (names []string, err error) {
	removed := slices.DeleteFunc(slices.Sorted(maps.Keys(c.life.Nodes)), func(name string) bool { return !c.life.Removed(name) })
	if len(removed) == 0 {
		return nil, nil
	}
	removals := manifests.RBACCollection("RoleBinding", kube.RemovalNamespace)
	_, err = wire.List[rbac.RoleBindingList](ctx, c.conn, removals, meta.ListOptions{}, func(item runtime.Object) {
		removed = slices.DeleteFunc(removed, func(name string) bool { return name == item.(*rbac.RoleBinding).Name })
	})
	if err != nil {
		return nil, err
	}
	for _, name := range removed {
		err := c.conn.Get(ctx, wire.NodesPath+"/"+name, &core.Node{})
		if wire.HTTPStatus(err) == http.StatusNotFound {
			names = append(names, name)
		} else if err != nil {
			return nil, err
		}
	}
	return names, nil
}
