package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
)

const (
	filesAnnotation = "bootsmith/files"
	// CordonedAnnotation marks a Node that a rollout has cordoned, and must uncordon.
	CordonedAnnotation = "bootsmith/cordoned"
	// SwitchAnnotation is where a node asks for its switch to be confirmed, and where it is told of a rejection.
	SwitchAnnotation = "bootsmith/switch"
)

// Object returns the Node as the survey saw it, or nil. Callers must not change it.
func (n Node) Object() *core.Node { return n.object }

// ReportedFiles returns the node's digests of its managed files, as they were written and as they are. Both are "" if it reports none.
func (n Node) ReportedFiles() (written, now string) {
	if n.object != nil {
		written, now, _ = strings.Cut(n.object.Annotations[filesAnnotation], " ")
	}
	return written, now
}

// CordonedForRollout reports whether a rollout has cordoned the node, and not yet undone that.
func (n Node) CordonedForRollout() bool {
	return n.object != nil && n.object.Annotations[CordonedAnnotation] != ""
}

func (n Node) leftByRollout() string {
	switch {
	case n.object != nil && n.object.Annotations[SwitchAnnotation] != "":
		return "its change awaits a confirmation"
	case n.CordonedForRollout() && n.object.Spec.Unschedulable:
		return "a rollout has cordoned it"
	}
	return ""
}

// Refresh returns the node with its Node read again, whole.
func (c *Client) Refresh(ctx context.Context, node Node) (Node, error) {
	var object core.Node
	if err := c.conn.Get(ctx, wire.NodesPath+"/"+node.Name, &object); err != nil {
		return node, err
	}
	node.object, node.Version = &object, object.Status.NodeInfo.KubeletVersion
	return node, nil
}

// AdminLabelKeys lists the labels that bootsmith's commands have set on a Node from Refresh, as cluster.yaml asked.
func (n Node) AdminLabelKeys() (keys []string) {
	for _, entry := range n.object.ManagedFields {
		var fields struct {
			Metadata struct {
				Labels map[string]struct{} `json:"f:labels"`
			} `json:"f:metadata"`
		}
		if entry.Manager != "bootsmith" || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		for _, field := range slices.Sorted(maps.Keys(fields.Metadata.Labels)) {
			if key, isLabel := strings.CutPrefix(field, "f:"); isLabel && key != kube.PoolProofLabel {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// AwaitNode polls a Node until check returns nil. If the context ends first, it returns check's last error.
func (c *Client) AwaitNode(ctx context.Context, node Node, check func(Node) error) error {
	return c.Await(ctx, node.Name, func() error {
		if err := c.conn.Connect(ctx); err != nil {
			return err
		}
		now, err := c.Refresh(ctx, node)
		if err != nil {
			return err
		}
		return check(now)
	})
}

// Pressures lists the Node's conditions, such as DiskPressure, under which its kubelet evicts pods.
func (n Node) Pressures() (conditions []core.NodeConditionType) {
	for _, condition := range n.object.Status.Conditions {
		if strings.HasSuffix(string(condition.Type), "Pressure") && condition.Status == core.ConditionTrue {
			conditions = append(conditions, condition.Type)
		}
	}
	return conditions
}

// KubeletStopped reports whether the node's Lease was watched, and seen not to be renewed.
func (n Node) KubeletStopped() bool { return n.kubelet == kubeletStopped }

// IsLost reports whether the node controller has marked the Node as unreachable.
func (n Node) IsLost() bool { return readyCondition(n.object).Status == core.ConditionUnknown }

// ErrOldMachine is the error of CheckReplaced that no waiting mends.
var ErrOldMachine = errors.New("its machine has come back with its old, revoked config, so its disk was not wiped")

// ErrUnreadable is the error of CheckReplaced for a machine on which no helper pod works.
var ErrUnreadable = errors.New("its config cannot be read")

// CheckReplaced returns why a node is not Ready with its latest config. Where its machine was given up, being Ready is not
// enough: that machine may have booted its old disk. So a helper pod reads which config it has.
func (c *Client) CheckReplaced(ctx context.Context, s Survey, node Node) error {
	member, _ := s.Etcd.Member(node.Name)
	if c.life.Replacing(node.Name) && node.MayRunPods() && node.Bootstrap == nil {
		host := c.conn.Host(node.Name, node.Version, false)
		defer host.Close()
		files, err := host.RunForFiles(ctx, "read", []byte(nodespec.NodeEnv+"\n"))
		if err != nil {
			return fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
		booted := nodespec.ReadSettings(unpack.Files{nodespec.NodeEnv: files[nodespec.NodeEnv].Content})
		if booted.Generation < c.life.Newest(node.Name) {
			return ErrOldMachine
		}
	}
	if !node.Ready {
		return errors.New(node.Reason)
	} else if c.life.Superseded(node.Name, member.ID) {
		return errors.New("its etcd member is still that of its old machine")
	}
	return nil
}

// KubeletAnswers reports whether a kubelet of this cluster serves at a node's address. If the node's machine was given
// up, only its successor counts, which has the given certificate, or one that it has requested since that was issued.
func (c *Client) KubeletAnswers(ctx context.Context, node Node, certificate string) bool {
	served := c.conn.KubeletCertificate(ctx, node.Address)
	if served == nil || served.VerifyHostname(node.Address) != nil && served.Subject.CommonName != "system:node:"+node.Name {
		return false
	}
	issued := kube.FirstCertificate(certificate)
	isLater := issued != nil && served.NotBefore.Add(kube.SignerBackdate).After(issued.NotBefore.Add(kube.Backdate))
	return !c.life.Replacing(node.Name) || served.Equal(issued) || isLater
}
