package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/strictyaml"
)

const (
	maxPools = 1000
	// A pool machine that finds no other name is named POOL-MAC, and that name must fit in a DNS label.
	maxPoolNameLength = maxLabelLength - len("-525400123456")
)

// checkPools checks the pools. names holds the nodes' names, because a pool may not share a name with a node.
func (c *checker) checkPools(names map[string]strictyaml.Path) {
	if len(c.Pools) > maxPools {
		c.fail(at("pools"), fmt.Sprintf("there are %d pools; the limit is %d", len(c.Pools), maxPools), "Split them over several clusters.")
		c.Pools = nil
	}
	for i := range c.Pools {
		pool, here := &c.Pools[i], at("pools", i)
		pool.Name, pool.OS, pool.Arch = strings.ToLower(pool.Name), cmp.Or(pool.OS, c.OS), cmp.Or(pool.Arch, c.Arch)
		if !dnsLabel.MatchString(pool.Name) || len(pool.Name) > maxPoolNameLength {
			c.fail(here.At("name"), "the pool's name "+quote(pool.Name)+" is not a short DNS label",
				nameRule(maxPoolNameLength)+".")
		}
		c.requireUnique(names, pool.Name, here.At("name"), "the name")
		c.checkLabels(here.At("labels"), pool.Labels)
		c.checkTaints(here.At("taints"), pool.Taints)
		for _, key := range slices.Sorted(maps.Keys(pool.Labels)) {
			if key == kube.PoolLabel || key == "kubernetes.io/hostname" {
				c.fail(here.At("labels", key), "each machine of a pool gets the label "+key+" automatically", "Remove it.")
			} else if !kube.KubeletMaySet(key) {
				c.warn(here.At("labels", key), "a kubelet may not set "+quote(key)+", so a new machine lacks it until `bootsmith wait` runs", "For scheduling, use a label outside kubernetes.io and k8s.io.")
			}
		}
	}
}

// Configured returns everything that gets a config: the nodes, followed by one Node that represents each pool.
func (c *Cluster) Configured() []Node {
	all := slices.Clip(c.Nodes)
	for _, pool := range c.Pools {
		labels := map[string]string{kube.PoolLabel: pool.Name}
		maps.Copy(labels, pool.Labels)
		all = append(all, Node{Name: pool.Name, Group: pool.Group, Pool: true, Roles: []Role{RoleWorker}, OS: pool.OS, Arch: pool.Arch,
			Binaries: c.Kubernetes.Binaries, Labels: labels, Taints: pool.Taints})
	}
	return all
}
