package fakecluster

import (
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

// A Harm is what a bad file does to the machine that has it.
type Harm int

const (
	// FailsOwnChecks makes the machine go back before it asks for a confirmation.
	FailsOwnChecks Harm = iota + 1
	// BreaksPodNetwork leaves its new pods with no Service.
	BreaksPodNetwork
	// BreaksHelperPods lets no program run in a pod on it.
	BreaksHelperPods
)

// Poison makes each file that holds this text do some harm.
func (c *Cluster) Poison(text string, harm Harm) { c.locked(func() { c.poisons[text] = harm }) }

func (m *Machine) suffers(harm Harm) bool {
	for text, does := range m.cluster.poisons {
		holds := func(file nodefiles.File) bool { return strings.Contains(file.Content, text) }
		if does == harm && slices.ContainsFunc(slices.Collect(maps.Values(m.files)), holds) {
			return true
		}
	}
	return false
}

const switchAnnotation = "bootsmith/switch"

// A generation is what a switch replaces.
type generation struct {
	files         map[string]nodefiles.File
	kubeletIssuer []byte
}

// startSwitch stands in for switch.sh, up to its request for a confirmation. Its time for that never runs out.
func (m *Machine) startSwitch(archive []byte) error {
	input := unpackArchive(archive)
	if input["switch.sh"].Content == "" || input["operations"].Content == "" || input["helper.json"].Content == "" {
		return io.ErrUnexpectedEOF
	}
	m.previous = &generation{maps.Clone(m.files), m.kubeletIssuer}
	m.placeFiles(input)
	if m.suffers(FailsOwnChecks) {
		return m.goBack("a unit has failed")
	}
	plan := unpack.Files{unpack.NodeEnv: input["plan.env"].Content}
	m.editNode(func(node *corev1.Node) {
		node.Annotations[switchAnnotation] = "confirm new " + plan.Setting("POD_NETWORK")
		if plan.Setting("REBOOT") != "" {
			node.Status.NodeInfo.BootID += "+"
		}
	})
	return m.restartComponents()
}

func (m *Machine) editNode(edit func(*corev1.Node)) {
	if node := m.node().DeepCopy(); node != nil {
		if node.Annotations == nil {
			node.Annotations = map[string]string{}
		}
		edit(node)
		m.registeredIn.store.put(nodes, node)
	}
}

func (m *Machine) endSwitch(result string) {
	m.previous, m.result = nil, result
	m.editNode(func(node *corev1.Node) { delete(node.Annotations, switchAnnotation) })
}

func (m *Machine) goBack(reason string) error {
	m.files, m.kubeletIssuer = m.previous.files, m.previous.kubeletIssuer
	m.endSwitch("reverted " + reason)
	return m.restartComponents()
}

// followRejection takes the machine back if its Node says so.
func (m *Machine) followRejection() error {
	if node := m.node(); m.previous != nil && node != nil && node.Annotations[switchAnnotation] == "rejected" {
		return m.goBack("no new helper pod confirmed the change")
	}
	return nil
}

// switchResult stands in for result.sh.
func (m *Machine) switchResult(confirm bool) string {
	switch {
	case m.previous != nil && confirm:
		m.endSwitch("applied")
	case m.previous != nil:
		return "waiting confirmation"
	case m.result == "":
		return "none"
	}
	return m.result
}

func (m *Machine) placeFiles(input map[string]nodefiles.File) {
	for line := range strings.Lines(input["operations"].Content) {
		switch operation, name, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case operation == "drop":
			delete(m.files, name)
		case operation == "keep":
		case path.Dir(name) == path.Dir(kubeletCertificate):
			m.kubeletIssuer = unpack.Files{"": input["new"+name].Content}.Certificate("").RawIssuer
		default:
			file := input["new"+name]
			file.Path = name
			m.files[name] = file
		}
	}
	// As overlap.sh does.
	for _, name := range kube.CrossSignedLeaves() {
		if file, has := m.files[kube.PKIDir+name]; has {
			file.Content = strings.SplitAfter(file.Content, "-----END CERTIFICATE-----\n")[0] + m.files[kube.PKIDir+kube.CrossSignedCertificate].Content
			m.files[file.Path] = file
		}
	}
}

func (m *Machine) restartComponents() error {
	if err := m.config.readKubeadm(m.files["/etc/bootsmith/kubeadm.yaml"].Content); err != nil {
		return err
	}
	m.config.pki = map[string]string{}
	for name, file := range m.files {
		if relative, inside := strings.CutPrefix(name, kube.PKIDir); inside {
			m.config.pki[relative] = file.Content
		}
	}
	return m.restartWithNewKeys()
}
