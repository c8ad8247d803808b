package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/plan"
)

func TestPinsGoAheadOnlyToNodesWhosePinsChangeInPlace(t *testing.T) {
	node := func(name string, cost plan.Cost, subject string) (n plan.Node) {
		n.Live.Name, n.Cost, n.Changes = name, cost, []explain.Change{{Subject: subject}}
		return n
	}
	p := &plan.Plan{Nodes: []plan.Node{node("w1", plan.Restart, nodespec.ContainerdConfig), node("w2", plan.Replacement, nodespec.ImagePins)}}
	assert.Empty(t, imagePinActions(p))

	p.Nodes = append(p.Nodes, node("w3", plan.Restart, nodespec.ImagePins))
	assert.Equal(t, []Action{sendImagePins{nodes: []live.Node{p.Nodes[2].Live}}}, imagePinActions(p))
}
