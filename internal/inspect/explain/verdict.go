package explain

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/render"
)

// A Verdict is what a render would mean for a node. The values are part of `diff --json`.
type Verdict string

// The verdicts.
const (
	Unchanged   Verdict = "unchanged"
	New         Verdict = "new"         // the state has never rendered it
	Removed     Verdict = "removed"     // rendered, and no longer in cluster.yaml
	Retired     Verdict = "retired"     // its keys are retired, and it is still in cluster.yaml
	Reprovision Verdict = "reprovision" // a running machine gets the change only through apply, or by being reprovisioned
	ClusterWide Verdict = "cluster"     // nothing but cluster-wide objects needs action
	Delivery    Verdict = "delivery"    // only how the config reaches a machine changed
	NextBoot    Verdict = "next-boot"   // only what a first boot uses changed
	Changed     Verdict = "changed"     // the digest differs, and the earlier config is not available
	Unknown     Verdict = "unknown"     // neither the earlier config nor its digest is available
)

// An OutStatus is how the output directory relates to a node's last render.
type OutStatus string

// The statuses.
const (
	OutPresent OutStatus = "present"
	OutMissing OutStatus = "missing"
	OutBehind  OutStatus = "behind" // the state records another config, or that the node was retired
)

// A Node holds what is known about a node or pool before a render.
type Node struct {
	Name string
	Pool bool
	// Rendered means that the state holds its certificates, and Retired that it once did.
	Rendered, Retired bool
	// RecordedDigest is the state's digest of its last config, or "" if the state has none.
	RecordedDigest string
	// RecordedDelivery is the state's output.DeliveryDigest of its last config.
	RecordedDelivery string
	// Out is its config in the output directory, and Next what a render would write. Either may be nil.
	Out, Next *render.Config
}

// A NodeDiff is what a render would change for a node or a pool.
type NodeDiff struct {
	Name    string    `json:"name"`
	Pool    bool      `json:"pool"`
	Verdict Verdict   `json:"verdict"`
	Out     OutStatus `json:"out"`
	Changes []Change  `json:"changes"`

	components []string // cluster-wide, and changed
}

// DiffNode compares a node's next config with its last rendered config. The state identifies the last one,
// because the output directory may be out of date.
func DiffNode(n Node) (NodeDiff, error) {
	d := NodeDiff{Name: n.Name, Pool: n.Pool, Out: n.outStatus(), Changes: []Change{}}
	switch {
	case n.Next == nil && n.Rendered:
		d.Verdict = Removed
	case n.Next == nil: // only its files are left
		d.Verdict = Unchanged
	case n.Retired:
		d.Verdict = Retired
	case !n.Rendered:
		d.Verdict = New
	case d.Out == OutPresent:
		err := d.compareConfigs(*n.Out, *n.Next)
		return d, err
	case n.RecordedDigest == "":
		d.Verdict = Unknown
	case n.isRecorded(*n.Next):
		d.Verdict = Unchanged
	default:
		d.Verdict = Changed
	}
	return d, nil
}

func (n Node) isRecorded(config render.Config) bool {
	return n.RecordedDigest == output.Digest(config.Data) && n.RecordedDelivery == output.DeliveryDigest(config)
}

func (n Node) outStatus() OutStatus {
	switch {
	case n.Out == nil:
		return OutMissing
	case !n.Rendered, n.RecordedDigest != "" && !n.isRecorded(*n.Out):
		return OutBehind
	}
	return OutPresent
}

func (d *NodeDiff) compareConfigs(last, next render.Config) error {
	changes, reprovision := compareInstall(last.Boot, next.Boot)
	sameConfig := bytes.Equal(last.Data, next.Data) && bytes.Equal(last.NetworkConfig, next.NetworkConfig)
	if !sameConfig {
		before, beforeErr := decode(last)
		after, afterErr := decode(next)
		if err := cmp.Or(beforeErr, afterErr); err != nil {
			return err
		}
		inConfig, affectsRunningNode := compare(before, after)
		changes, reprovision, d.components = append(inConfig, changes...), reprovision || affectsRunningNode, changedComponents(before, after)
	}
	switch {
	case reprovision:
		d.Verdict = Reprovision
	case len(d.components) > 0:
		d.Verdict = ClusterWide
	case len(changes) > 0:
		d.Verdict = NextBoot
	case !sameConfig:
		d.Verdict, changes = NextBoot, []Change{newChange("config", "only the order or the encoding of its parts changed")}
	case !bytes.Equal(last.UserData, next.UserData) || !bytes.Equal(last.Boot, next.Boot):
		d.Verdict, changes = Delivery, []Change{newChange("only how its config reaches it", "the user data, or what it network-boots")}
	default:
		d.Verdict = Unchanged
	}
	d.Changes = append(d.Changes, changes...)
	return nil
}

func decode(config render.Config) (unpack.Machine, error) {
	m, err := unpack.Config(config.Data)
	if err == nil && config.NetworkConfig != nil {
		const network = "cloud-init's network-config"
		m.Files[network], m.Modes[network] = string(config.NetworkConfig), 0o644
	}
	return m, err
}

// compareInstall finds the network boot settings that decide what a machine runs, and not only how it gets its config.
func compareInstall(last, next []byte) (changes []Change, reprovision bool) {
	var before, after pxe.Machine
	if bytes.Equal(last, next) || json.Unmarshal(last, &before) != nil || json.Unmarshal(next, &after) != nil {
		return nil, false // a node without a mac has no such settings
	}
	if before.Disk != after.Disk {
		changes = append(changes, newChange("install disk", printable(cmp.Or(after.Disk, "none")+", was "+cmp.Or(before.Disk, "none"))))
	} else if !slices.EqualFunc(before.Assets, after.Assets, func(a, b download.File) bool { return a.Path == b.Path }) {
		changes = append(changes, newChange("OS image", "changed"))
	}
	return changes, len(changes) > 0
}
