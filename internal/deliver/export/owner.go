package export

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

// An Owner is the cluster that is being exported, as its state and cluster.yaml describe it now.
type Owner struct {
	// CA is the fingerprint of the cluster's first CA. Unlike the cluster's name, it is unique.
	CA string
	// AllCAs also has those of the CAs that rotations and restores have given it since.
	AllCAs []string
	// Exported has the nodes and pools that belong in the export.
	Exported map[string]bool
	// Oldest and Newest are the first and last valid config generations of each node in the state.
	Oldest, Newest map[string]int
	// Withdrawn has the nodes whose configs a boot server must no longer offer.
	Withdrawn map[string]bool
}

// An origin identifies the cluster, node and generation of an exported config. It is zero if they are unknown.
type origin struct {
	CA         string `json:"ca"`
	Node       string `json:"node"`
	Generation int    `json:"generation"`
}

// originOf reads the origin from the config itself, so that it also works on exports by earlier bootsmith versions.
func originOf(config []byte) origin {
	m, err := unpack.Config(config)
	if carried, isInstaller := m.Files["/etc/bootsmith/node.ign"]; isInstaller {
		m, err = unpack.Config([]byte(carried))
	}
	ca := m.Certificate(kube.PKIDir + "ca.crt")
	node, generation, ok := kube.ParseRevocation(m.Setting("REVOCATION"))
	if err != nil || ca == nil || !ok {
		return origin{}
	}
	return origin{fmt.Sprintf("sha256:%x", sha256.Sum256(ca.Raw)), node, generation}
}

func (o Owner) owns(config origin) bool {
	return config.CA == o.CA || slices.Contains(o.AllCAs, config.CA)
}

func (o Owner) knows(node string) bool { return o.Exported[node] || o.Oldest[node] > 0 }

// isNewerThanState reports whether a config of this cluster was rendered from a later state than this one. Such
// a config must not be overwritten or deleted.
func (o Owner) isNewerThanState(config origin) bool {
	return o.owns(config) && config.Generation > o.Newest[config.Node]
}

// retirementReason returns why a config must be deleted from the export, or "" if it may stay. notExported is
// the reason to give for a node that is not in Exported.
func (o Owner) retirementReason(config origin, notExported string) string {
	switch {
	case !o.owns(config), o.isNewerThanState(config):
		return ""
	case config.Generation < o.Oldest[config.Node]:
		return fmt.Sprintf("config %d of %s is retired", config.Generation, config.Node)
	case !o.Exported[config.Node]:
		return config.Node + " " + notExported
	}
	return ""
}

func newerThanStateError(path string, config origin) error {
	return fmt.Errorf("%s holds config %d of %s, which is newer than this state\n  Get the cluster's latest state. If this is the latest, delete that file", path, config.Generation, config.Node)
}

// A Cleanup reports what was done to the files of earlier exports.
type Cleanup struct {
	// Deleted has each path, followed by the reason.
	Deleted []string
	// Warnings are about files that stay although they may hold retired keys.
	Warnings []string
}

func (c *Cleanup) remove(remove func(string) error, path, reason string) error {
	if err := remove(path); err != nil {
		return fmt.Errorf("cannot delete %s (%s): %w", path, reason, err)
	}
	c.Deleted = append(c.Deleted, path+": "+reason)
	return nil
}

const leftByInterruptedExport = "an interrupted export left it"

func hasJoined(node string) string { return node + " has joined the cluster" }
