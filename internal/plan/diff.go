package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/render"
)

// A Kind is what a render would mean for a node. The values are the `verdict` of `diff --json`.
type Kind string

const (
	Same         Kind = "unchanged"
	Added        Kind = "new"         // the state has never rendered it
	Removed      Kind = "removed"     // rendered, and no longer in cluster.yaml
	Retired      Kind = "retired"     // its keys are retired, and it is still in cluster.yaml
	Reprovision  Kind = "reprovision" // a running machine needs the change, at the Cost
	ClusterWide  Kind = "cluster"     // nothing but cluster-wide objects needs action
	Delivery     Kind = "delivery"    // only how the config reaches a machine changed
	NextBoot     Kind = "next-boot"   // only what a first boot uses changed
	Changed      Kind = "changed"     // the digest differs, and the earlier config is not available
	Incomparable Kind = "unknown"     // neither the earlier config nor its digest is available
)

// An OutStatus is how the output directory relates to a node's last render.
type OutStatus string

const (
	OutPresent OutStatus = "present"
	OutMissing OutStatus = "missing"
	OutBehind  OutStatus = "behind" // the state records another config, or that the node was retired
)

// Renders holds the last render of a node or a pool, and the next.
type Renders struct {
	Name string
	Pool bool
	// Recorded is what the state held before this run.
	Recorded lifecycle.Node
	// Out is its config in the output directory, and Next what a render would write. Either may be nil.
	Out, Next *render.Config
	// Spec returns what Next was encoded from.
	Spec func() (nodespec.Spec, error)
	// Image is the OS version that is pinned now, and Labels the lifecycle.LabelsDigest.
	Image, Labels string
}

// A NodeDiff is what a render would change for a node or a pool.
type NodeDiff struct {
	Name string    `json:"name"`
	Pool bool      `json:"pool"`
	Kind Kind      `json:"verdict"`
	Out  OutStatus `json:"out"`
	// Verdict is that of `apply`, for a machine that has the last render.
	Verdict
	Changes []explain.Change `json:"changes"`

	components []string // cluster-wide, and changed
}

// Diff compares a node's next config with its last. The state identifies the last one, because the output directory
// may be out of date.
func (r Renders) Diff() (NodeDiff, error) {
	d := NodeDiff{Name: r.Name, Pool: r.Pool, Out: OutPresent, Changes: []explain.Change{}}
	rendered := r.Recorded.Generation > 0 && !r.Recorded.Removed
	if r.Out == nil {
		d.Out = OutMissing
	} else if !rendered || r.Recorded.Rendered != "" && !r.isRecorded(*r.Out) {
		d.Out = OutBehind
	}
	switch {
	case r.Next == nil && rendered:
		d.Kind = Removed
	case r.Next == nil: // only its files are left
		d.Kind = Same
	case r.Recorded.Removed:
		d.Kind = Retired
	case !rendered:
		d.Kind, d.Cost = Added, New
	case d.Out == OutPresent:
		err := d.compare(r)
		return d, err
	case r.Recorded.Rendered == "":
		d.Kind = Incomparable
	case r.isRecorded(*r.Next) && !r.differsBesideConfig():
		d.Kind, d.Cost = Same, Unchanged
	default:
		d.Kind = Changed
	}
	return d, nil
}

func (r Renders) relabels() bool { return r.Recorded.Image != "" && r.Recorded.Labels != r.Labels }

func (r Renders) differsBesideConfig() bool {
	return r.relabels() || osUpdate(r.Image, r.Recorded.Image) != ""
}

func (r Renders) isRecorded(config render.Config) bool {
	return r.Recorded.Rendered == output.Digest(config.Data) && r.Recorded.Delivery == output.DeliveryDigest(config)
}

func (d *NodeDiff) compare(r Renders) error {
	last, next := *r.Out, *r.Next
	d.Kind, d.Cost = Same, Unchanged
	sameConfig := bytes.Equal(last.Data, next.Data) && bytes.Equal(last.NetworkConfig, next.NetworkConfig)
	sameBoot := bytes.Equal(last.Boot, next.Boot)
	if !sameConfig || !sameBoot || r.differsBesideConfig() {
		if err := d.judge(r); err != nil {
			return err
		}
	}
	onlyOwnFiles := !slices.ContainsFunc(d.Changes, func(c explain.Change) bool { return !strings.HasPrefix(c.Subject, nodespec.EtcDir) })
	// The stored config of kubeadm only repeats what changes on the control planes.
	changesObjects := slices.ContainsFunc(d.components, func(name string) bool { return name != nodespec.StoredKubeadm })
	switch {
	case d.Cost == Nothing && changesObjects && onlyOwnFiles:
		d.Kind = ClusterWide
	case d.Cost != Unchanged:
		d.Kind = Reprovision
	case len(d.Changes) > 0:
		d.Kind = NextBoot
	case !sameConfig:
		d.Kind = NextBoot
		d.Changes = append(d.Changes, explain.NewChange("config", "only the order or the encoding of its parts changed"))
	case !sameBoot || !bytes.Equal(last.UserData, next.UserData):
		d.Kind = Delivery
		d.Changes = append(d.Changes, explain.NewChange("only how its config reaches it", "the user data, or what it network-boots"))
	}
	return nil
}

// judge compares the Spec with a machine that has the last config. The next config is decoded only to list its lines.
func (d *NodeDiff) judge(r Renders) error {
	spec, specErr := r.Spec()
	before, beforeErr := decode(*r.Out)
	after, afterErr := decode(*r.Next)
	if err := cmp.Or(specErr, beforeErr, afterErr); err != nil {
		return err
	}
	d.Changes = append(d.Changes, explain.Compare(before, after)...)
	var boot pxe.Machine
	_ = json.Unmarshal(r.Out.Boot, &boot) // a node without a mac has none
	if boot.Disk != spec.Node.Disk {
		d.Changes = append(d.Changes, explain.NewChange("install disk", cmp.Or(spec.Node.Disk, "none")+", was "+cmp.Or(boot.Disk, "none")))
	}
	image := r.Recorded.Image
	if image == "" && len(boot.Assets) > 0 {
		image = boot.Assets[0].Version
	}
	if image != "" && r.Image != "" && image != r.Image {
		d.Changes = append(d.Changes, explain.NewChange("OS image", "changed"))
	}
	c, err := CompareConfig(spec, before, image)
	switch {
	case err != nil:
		return err
	case !spec.Node.OnlyRunsEtcd():
		d.Verdict = c.Node().Verdict
		if d.Cost.InPlace() {
			d.Changes = c.withChangesOutsideFiles(d.Changes, c.difference())
		}
		if r.relabels() && d.Cost == Unchanged {
			d.Cost, d.Changes = Nothing, append(d.Changes, explain.NewChange("its Node", "its labels changed"))
		}
	case c.had.Kubernetes != spec.Kubernetes || kube.EtcdVersion(c.had.EtcdTag) != kube.EtcdVersion(spec.EtcdTag) || c.OSUpdate() != "":
		d.Verdict = Verdict{Cost: Replacement, Reason: onlyRunsEtcd + "its versions change"}
	default:
		d.Verdict = HostVerdict(spec, nodespec.ReadHostDigest(before))
	}
	// A node that gains the role gains these files, which changes nothing in the cluster.
	if c.isControlPlane() && slices.Contains(c.had.Roles, cluster.RoleControlPlane) {
		d.components = c.changedComponents()
	}
	return nil
}

// changedComponents lists the cluster-wide components whose sources differ between a control plane's files and its Spec.
func (c *Comparison) changedComponents() []string {
	files := nodespec.Files{}
	for path, text := range c.text {
		files[path] = nodefiles.File{Path: path, Content: text}
	}
	had, wanted := nodespec.ComponentSources(c.had, files), nodespec.ComponentSources(c.Spec.Settings, c.want)
	return slices.DeleteFunc(slices.Clone(nodespec.Components), func(name string) bool { return had[name] == wanted[name] })
}

func decode(config render.Config) (unpack.Machine, error) {
	m, err := unpack.Config(config.Data)
	if err == nil && config.NetworkConfig != nil {
		const network = "cloud-init's network-config"
		m.Files[network], m.Modes[network] = string(config.NetworkConfig), 0o644
	}
	return m, err
}
