package live

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
)

// MissingLabels returns, by Node, the labels that it lacks and that its kubelet is not allowed to set. Any kubelet can
// set the pool label, so a Node is due a pool's labels only with evidence that it has the pool's config. The names of
// Nodes without evidence are returned by pool, each only once.
func (c *Client) MissingLabels(ctx context.Context, s Survey) (missing map[string]map[string]string, unproven map[string][]string, err error) {
	wanted := map[string]cluster.Node{}
	for _, node := range c.topology.Configured() {
		if !c.topology.Adopted || slices.Equal(node.Roles, []cluster.Role{cluster.RoleWorker}) {
			wanted[node.Name] = node
		}
	}
	missing, unproven = map[string]map[string]string{}, map[string][]string{}
	enrolments := sync.OnceValues(func() (map[enrolment]bool, error) { return c.enrolments(ctx) })
	for _, node := range s.Nodes {
		source := wanted[node.Name]
		if !node.Listed {
			source = wanted[node.Pool]
		}
		// The pool label must never earn a Node the labels of a named node.
		if node.object == nil || source.Pool == node.Listed {
			continue
		}
		labels := node.MissingLabels(source)
		maps.DeleteFunc(labels, func(key, _ string) bool { return kube.KubeletMaySet(key) })
		if len(labels) == 0 {
			continue
		}
		if source.Pool && !c.ProvesPool(node, source.Name) {
			// A kubelet's request is approved before it registers, so one look is enough.
			if c.unproven[node.object.UID] {
				continue
			}
			enrolled, err := enrolments()
			if err != nil {
				return missing, unproven, err
			}
			if !enrolled[enrolment{source.Name, node.Name}] {
				c.unproven[node.object.UID] = true
				unproven[source.Name] = append(unproven[source.Name], node.Name)
				continue
			}
		}
		missing[node.Name] = labels
	}
	return missing, unproven, nil
}

// MissingLabels returns the labels of its node or pool in cluster.yaml that the Node lacks.
func (n Node) MissingLabels(source cluster.Node) map[string]string {
	missing := maps.Clone(source.Labels)
	maps.DeleteFunc(missing, func(key, value string) bool {
		had, has := n.object.Labels[key]
		return has && had == value
	})
	return missing
}

// Age returns how long ago a Node registered, by the API server's clock. It is 0 for a node that has not.
func (c *Client) Age(node Node) time.Duration {
	if node.object == nil {
		return 0
	}
	return c.conn.Now().Sub(node.object.CreationTimestamp.Time)
}
