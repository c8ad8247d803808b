package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
)

// Metadata is the change to a Node's labels and taints. It leaves alone those that others have set.
type Metadata struct {
	setLabels             map[string]string
	dropLabels            []string
	addTaints, dropTaints []kube.Taint
	given                 given
	// unfinished means that an earlier command has begun to change the Node.
	unfinished bool
}

// given is what an earlier cluster.yaml has put on a Node. The node's files hold that, but they are switched before the Node
// is changed. In between, the Node holds it in givenAnnotation.
type given struct {
	Labels []string     `json:"labels"`
	Taints []kube.Taint `json:"taints"`
}

const givenAnnotation = "bootsmith/given"

func (c *Comparison) given() (g given, onNode bool) {
	if text, has := c.node.Live.Object().Annotations[givenAnnotation]; has {
		_ = json.Unmarshal([]byte(text), &g) // a damaged one is only deleted
		return g, true
	}
	registration := c.had.Kubeadm.Known().NodeRegistration
	g = given{slices.Clone(c.had.AdminLabels), registration.Taints}
	for _, arg := range registration.KubeletExtraArgs {
		if arg.Name == "node-labels" {
			g.Labels = append(g.Labels, strings.Split(arg.Value, ",")...)
		}
	}
	return g, false
}

// Metadata returns the change to the machine's Node, or nil if there is none.
func (c *Comparison) Metadata() *Metadata {
	object := c.node.Live.Object()
	if object == nil {
		return nil
	}
	before, unfinished := c.given()
	source := c.Spec.Node
	if c.isControlPlane() {
		// A kubelet cannot set this one, so a Node that was deleted comes back without it.
		source.Labels = labels.Merge(labels.Set{kube.ControlPlaneRole: object.Labels[kube.ControlPlaneRole]}, source.Labels)
	}
	m := &Metadata{setLabels: c.node.Live.MissingLabels(source), given: before, unfinished: unfinished}
	for _, label := range slices.Concat(before.Labels, c.node.Live.AdminLabelKeys()) {
		key, _, _ := strings.Cut(label, "=")
		_, wanted := source.Labels[key]
		if _, has := object.Labels[key]; has && !wanted && !slices.Contains(m.dropLabels, key) {
			m.dropLabels = append(m.dropLabels, key)
		}
	}
	wanted := kubeadm.Taints(c.Spec.Node)
	onNode := func(taint kube.Taint) bool {
		return slices.ContainsFunc(object.Spec.Taints, func(had core.Taint) bool { return asTaint(had) == taint })
	}
	// A taint that the node was given before is not put back: a controller may remove it once the node is set up.
	m.addTaints = slices.DeleteFunc(slices.Clone(wanted), func(taint kube.Taint) bool { return onNode(taint) || slices.Contains(before.Taints, taint) })
	m.dropTaints = slices.DeleteFunc(slices.Clone(before.Taints), func(taint kube.Taint) bool { return !onNode(taint) || slices.Contains(wanted, taint) })
	if len(m.lines()) == 0 && !unfinished {
		return nil
	}
	return m
}

func asTaint(taint core.Taint) kube.Taint {
	return kube.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)}
}

// lines describes the change, as a diff does.
func (m *Metadata) lines() (lines []string) {
	for _, key := range m.dropLabels {
		lines = append(lines, "- label "+key)
	}
	for _, key := range slices.Sorted(maps.Keys(m.setLabels)) {
		lines = append(lines, "+ label "+key+"="+m.setLabels[key])
	}
	for _, taint := range m.dropTaints {
		lines = append(lines, "- taint "+taint.String())
	}
	for _, taint := range m.addTaints {
		lines = append(lines, "+ taint "+taint.String())
	}
	return lines
}

// Begin notes on a Node what it was given, before the files that say so are switched.
func (m *Metadata) Begin(node *core.Node) {
	text, _ := json.Marshal(m.given) // of plain values
	node.Annotations[givenAnnotation] = string(text)
}

// Abandon undoes Begin, unless an earlier command had begun.
func (m *Metadata) Abandon(node *core.Node) {
	if !m.unfinished {
		delete(node.Annotations, givenAnnotation)
	}
}

func (m *Metadata) ApplyTo(node *core.Node) {
	delete(node.Annotations, givenAnnotation)
	maps.DeleteFunc(node.Labels, func(key, _ string) bool { return slices.Contains(m.dropLabels, key) })
	maps.Copy(node.Labels, m.setLabels)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(had core.Taint) bool {
		replaced := slices.ContainsFunc(m.addTaints, func(t kube.Taint) bool { return t.Key == had.Key && t.Effect == string(had.Effect) })
		return replaced || slices.Contains(m.dropTaints, asTaint(had))
	})
	for _, taint := range m.addTaints {
		node.Spec.Taints = append(node.Spec.Taints, core.Taint{Key: taint.Key, Value: taint.Value, Effect: core.TaintEffect(taint.Effect)})
	}
}
