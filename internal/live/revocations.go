package live

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

// These are the collections of the ConfigMaps that admission policies read.
const (
	RevocationsPath = "/api/v1/namespaces/" + kube.RevocationNamespace + "/configmaps"
	RemovalsPath    = "/api/v1/namespaces/" + kube.RemovalNamespace + "/configmaps"
)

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
	// Revoke has, by node, the retired generations that are not revoked yet.
	Revoke map[string][]int
	// Reserved is what is reserved now, and Reserve what should be.
	Reserved, Reserve manifests.Reservations
	// ReservedVersion is the resourceVersion of their ConfigMap.
	ReservedVersion string
	// ShutOut names the removed nodes whose kubelets could still register.
	ShutOut []string
	// Pauses names the ConfigMaps with which a restore has paused enrolment.
	Pauses []string
}

// IsCurrent reports whether there is nothing to tell.
func (a Admission) IsCurrent() bool {
	return len(a.Revoke)+len(a.Pauses)+len(a.ShutOut) == 0 && a.HasReservations()
}

// HasReservations reports whether the cluster has reserved just what it should.
func (a Admission) HasReservations() bool {
	return maps.Equal(a.Reserved.ConfigMap().Data, a.Reserve.ConfigMap().Data)
}

// Admission compares the cluster's revocations and reserved names with the state.
func (c *Client) Admission(ctx context.Context) (a Admission, err error) {
	existing := map[string]bool{}
	a.Revoked, a.Revoke = map[string]int{}, map[string][]int{}
	_, err = wire.List[core.ConfigMapList](ctx, c.conn, RevocationsPath, meta.ListOptions{}, func(item runtime.Object) {
		switch stored := item.(*core.ConfigMap); {
		case stored.Name == manifests.ReservationsConfigMap:
			a.Reserved, a.ReservedVersion = manifests.ReadReservations(stored), stored.ResourceVersion
		case strings.HasPrefix(stored.Name, kube.EnrolmentPausePrefix) && stored.Data[manifests.ResumedKey] == "":
			a.Pauses = append(a.Pauses, stored.Name)
		default:
			if node, generation, ok := kube.ParseRevocation(stored.Name); ok {
				existing[stored.Name], a.Revoked[node] = true, max(a.Revoked[node], generation)
			}
		}
	})
	if err != nil {
		return a, fmt.Errorf("reading the revocations: %w", err)
	}
	for node, oldestValid := range c.life.Generations() {
		for generation := 1; generation < oldestValid; generation++ {
			if !existing[kube.Revocation(node, generation)] {
				a.Revoke[node] = append(a.Revoke[node], generation)
			}
		}
	}
	a.Reserve = c.reservations(a.Reserved)
	if a.ShutOut, err = c.removedAndAdmitted(ctx); err != nil {
		return a, fmt.Errorf("reading which nodes are shut out: %w", err)
	}
	return a, nil
}

// removedAndAdmitted leaves out a name that has a Node, as a newer state may have given that to another machine.
func (c *Client) removedAndAdmitted(ctx context.Context) (names []string, err error) {
	removed := slices.DeleteFunc(slices.Sorted(maps.Keys(c.life.Nodes)), func(name string) bool { return !c.life.Removed(name) })
	if len(removed) == 0 {
		return nil, nil
	}
	_, err = wire.List[core.ConfigMapList](ctx, c.conn, RemovalsPath, meta.ListOptions{}, func(item runtime.Object) {
		removed = slices.DeleteFunc(removed, func(name string) bool { return name == item.(*core.ConfigMap).Name })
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
