package live

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

// RevocationsPath is the collection of the ConfigMaps that admission policies read.
const RevocationsPath = "/api/v1/namespaces/" + kube.RevocationNamespace + "/configmaps"

// hasPools counts a pool that was deleted from cluster.yaml too, because its config works until it is revoked.
func (c *Client) hasPools() bool {
	life := c.life
	return len(c.topology.Pools) > 0 || slices.ContainsFunc(slices.Collect(maps.Keys(life.Nodes)), life.IsPool)
}

// namesToReserve keeps a name until its node is both removed and unlisted, so that an outdated cluster.yaml
// releases none. It does not keep a name for ever, because on AWS a pool's machine may inherit it with the address.
func (c *Client) namesToReserve(reserved []string) []string {
	life := c.life
	names := slices.AppendSeq(slices.Clone(reserved), maps.Keys(life.Nodes))
	names = slices.DeleteFunc(names, func(name string) bool { return life.Removed(name) || life.IsPool(name) })
	for _, node := range c.topology.Nodes {
		names = append(names, node.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Admission is what the cluster's admission policies must be told, for them to agree with the state.
type Admission struct {
	// Revoked has each node's newest revoked generation.
	Revoked map[string]int
	// Revoke has, by node, the retired generations that are not revoked yet.
	Revoke map[string][]int
	// Reserved are the names that no pool can use now, and Reserve those that none should.
	Reserved, Reserve []string
	// ReservedVersion is the resourceVersion of that list.
	ReservedVersion string
	// Pauses names the ConfigMaps with which a restore has paused enrolment.
	Pauses []string
}

// IsCurrent reports whether there is nothing to tell.
func (a Admission) IsCurrent() bool {
	return len(a.Revoke)+len(a.Pauses) == 0 && slices.Equal(a.Reserved, a.Reserve)
}

// Admission compares the cluster's revocations and reserved names with the state.
func (c *Client) Admission(ctx context.Context) (a Admission, err error) {
	existing := map[string]bool{}
	a.Revoked, a.Revoke = map[string]int{}, map[string][]int{}
	_, err = wire.List[core.ConfigMapList](ctx, c.conn, RevocationsPath, meta.ListOptions{}, func(item runtime.Object) {
		switch stored := item.(*core.ConfigMap); {
		case stored.Name == manifests.ReservedNamesConfigMap:
			a.Reserved, a.ReservedVersion = strings.Fields(stored.Data[manifests.ReservedNamesKey]), stored.ResourceVersion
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
	if a.ReservedVersion != "" || c.hasPools() {
		a.Reserve = c.namesToReserve(a.Reserved)
	}
	return a, nil
}
