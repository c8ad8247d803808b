package kubeadm

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"example.com/bootsmith/internal/base/cache"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/patch"
)

// A Document is one of kubeadm's or the kubelet's documents, after the user's patches.
type Document struct {
	// Fields is untyped, because the patches give it its shape.
	Fields map[string]any
	Text   string
}

func patched(base any, lists patch.Lists, patches []json.RawMessage) (Document, error) {
	fields, err := patch.Apply(base, lists, patches...)
	if err != nil {
		return Document{}, err
	}
	text, err := patch.Documents(fields)
	return Document{fields, text}, err
}

// ReadDocument reads a document that a node already has. A damaged one has no fields.
func ReadDocument(text string) Document {
	fields, _ := patch.Apply(struct{}{}, patch.ReplaceLists, asJSON(text))
	return Document{fields, text}
}

// asJSON spares the YAML parser the documents that node after node has.
var asJSON = cache.Memoize(func(text string) []byte {
	encoded, _ := yaml.YAMLToJSON([]byte(text))
	return encoded
})

// Section returns the YAML of those of these top-level keys that the document has.
func (d Document) Section(keys ...string) (text string) {
	for _, key := range keys {
		if value, has := d.Fields[key]; has {
			section, _ := nodefiles.YAML(map[string]any{key: value}) // the whole document has been encoded
			text += section
		}
	}
	return text
}

// With returns the document with one field of a top-level section changed.
func (d Document) With(section, key string, value any) Document {
	inner := map[string]any{}
	if old, isMapping := d.Fields[section].(map[string]any); isMapping {
		maps.Copy(inner, old)
	}
	inner[key] = value
	fields := maps.Clone(d.Fields)
	fields[section] = inner
	text, _ := nodefiles.YAML(fields) // of plain values
	return Document{fields, text}
}

// A Config holds the documents of kubeadm.yaml. A worker has only Node.
type Config struct {
	// Node is the InitConfiguration or the JoinConfiguration.
	Node, Cluster, Kubelet, Proxy Document
}

func (c Config) Text() string {
	texts := []string{c.Node.Text, c.Cluster.Text, c.Kubelet.Text, c.Proxy.Text}
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "---\n")
}

// ReadConfig reads the kubeadm.yaml that a node already has.
func ReadConfig(text string) (c Config) {
	byKind := map[string]*Document{
		"InitConfiguration": &c.Node, "JoinConfiguration": &c.Node, "ClusterConfiguration": &c.Cluster,
		"KubeletConfiguration": &c.Kubelet, "KubeProxyConfiguration": &c.Proxy,
	}
	for part := range strings.SplitAfterSeq(text, "\n---\n") {
		document := ReadDocument(strings.TrimSuffix(part, "---\n"))
		if kind, _ := document.Fields["kind"].(string); byKind[kind] != nil {
			*byKind[kind] = document
		}
	}
	return c
}

// Known has the fields of a Config on which bootsmith's own decisions depend.
type Known struct {
	NodeRegistration struct {
		Taints           []kube.Taint
		KubeletExtraArgs []kube.Arg
	}
	Networking                              networking
	Patches                                 struct{ Directory string }
	APIServer, ControllerManager, Scheduler Component
	Proxy, DNS                              struct{ Disabled bool }
}

// A Component is the section of one static pod.
type Component struct {
	CertSANs     []string
	ExtraArgs    []kube.Arg
	ExtraVolumes []struct{ HostPath string }
}

func (c Config) Known() (known Known) {
	for _, document := range []Document{c.Node, c.Cluster} {
		encoded, _ := json.Marshal(document.Fields) // of plain values
		_ = json.Unmarshal(encoded, &known)         // a damaged file is replaced anyway
	}
	return known
}
