package fakecluster

import (
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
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
		if does != harm {
			continue
		}
		for _, file := range m.files {
			if strings.Contains(file.Content, text) {
				return true
			}
		}
	}
	return false
}

const (
	switchAnnotation = "bootsmith/switch"
	endOfCertificate = "-----END CERTIFICATE-----\n"
)

// A generation is what a switch replaces.
type generation struct {
	files         map[string]nodefiles.File
	kubeletIssuer []byte
	// deadline is when the machine goes back, unless the switch is confirmed.
	deadline time.Time
}

// startSwitch stands in for switch.sh, up to its request for a confirmation.
func (m *Machine) startSwitch(from string, archive []byte) error {
	input := unpackArchive(archive)
	if input["switch.sh"].Content == "" || input["operations"].Content == "" || input["helper.json"].Content == "" {
		return io.ErrUnexpectedEOF
	}
	if m.previous != nil {
		return exitError{1, "another change is under way"}
	}
	plan := unpack.Files{unpack.NodeEnv: input["plan.env"].Content}
	effect := Effect{From: from, Kind: kindOfSwitch(plan), Machine: m.config.name}
	if config, changes := input["new"+kubeadmConfig]; changes && m.config.runsAPIServer {
		switched := Machine{config: nodeConfig{labels: map[string]string{}}}
		effect.DialsNoMember = switched.config.readKubeadm(config.Content) == nil && !switched.config.localEtcd &&
			!slices.ContainsFunc(m.etcd.members, func(peer *member) bool { return !peer.isLearner() && switched.dials(peer.machine) })
	}
	m.cluster.prepare(effect)()
	patience, err := strconv.Atoi(plan.Setting("PROOF_DEADLINE"))
	if err != nil {
		return err
	}
	m.previous = &generation{
		files: maps.Clone(m.files), kubeletIssuer: m.kubeletIssuer,
		deadline: time.Now().Add(time.Duration(patience) * time.Second),
	}
	m.placeFiles(input)
	if m.suffers(FailsOwnChecks) {
		return m.goBack("a unit has failed")
	}
	m.editNode(func(node *corev1.Node) {
		node.Annotations[switchAnnotation] = "confirm new " + plan.Setting("POD_NETWORK")
	})
	if plan.Setting("REBOOT") != "" {
		m.previous.deadline = m.previous.deadline.Add(m.cluster.rebootTime)
		defer m.reboot()
	}
	return m.restartComponents()
}

func kindOfSwitch(plan unpack.Files) EffectKind {
	switch components := strings.Fields(plan.Setting("COMPONENTS")); {
	case plan.Setting("REBOOT") != "":
		return Reboots
	case slices.Contains(components, "etcd"):
		return RestartsEtcd
	case slices.Contains(components, "kube-apiserver"):
		return RestartsAPIServer
	}
	return Switches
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

// watchSwitch takes the machine back if its Node says so, or if no confirmation has come in time.
func (m *Machine) watchSwitch() {
	if m.previous == nil || m.off {
		return
	}
	node := m.node()
	if node != nil && node.Annotations[switchAnnotation] == "rejected" || time.Now().After(m.previous.deadline) {
		assert.NoError(m.cluster.t, m.goBack("no new helper pod confirmed the change"))
	}
}

// switchResult stands in for result.sh.
func (m *Machine) switchResult(from string, confirm bool) string {
	switch {
	case m.previous != nil && confirm:
		m.tell(from, Confirms)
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
			file.Content = strings.SplitAfter(file.Content, endOfCertificate)[0] + m.files[kube.PKIDir+kube.CrossSignedCertificate].Content
			m.files[file.Path] = file
		}
	}
}

func (m *Machine) restartComponents() error {
	texts, before := unpack.Files{}, m.config
	for name, file := range m.files {
		texts[name] = file.Content
	}
	if err := m.config.readFiles(texts); err != nil {
		return err
	}
	if m.config.etcdTag != before.etcdTag {
		m.etcdVersion = etcdVersionFor(m.config)
	}
	if m.config.version != before.version {
		m.postsVersion = true
		m.renewLease()
	}
	return m.restartWithNewKeys()
}
