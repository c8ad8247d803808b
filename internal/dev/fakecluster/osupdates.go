package fakecluster

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// osUpdates is what a machine can download of Fedora CoreOS, and what it has staged.
type osUpdates struct {
	published   map[string]string
	staged      string
	stagedAfter int // this many boots
}

// Publish lets the machine download a text from a URL. For a version of Fedora CoreOS, give that in place of the URL.
func (m *Machine) Publish(url, text string) {
	m.cluster.locked(func() {
		if m.os.published == nil {
			m.os.published = map[string]string{}
		}
		m.os.published[url] = text
	})
}

// runOSScript stands in for `system.sh fetch` and `system.sh fcos`.
func (m *Machine) runOSScript(script string) (string, error) {
	words := strings.Fields(script)
	text, exists := m.os.published[words[2]]
	switch {
	case words[1] == "fetch" && !exists:
		return "", exitError{22, "curl: (22) The requested URL returned error: 404"}
	case !exists:
		return "", exitError{1, "error: reading manifest " + words[2] + " in quay.io/fedora/fedora-coreos: manifest unknown"}
	case words[1] == "fcos":
		m.os.staged, m.os.stagedAfter = words[2], m.boots
	}
	return text, nil
}

func (m *Machine) reportOS(info *corev1.NodeSystemInfo) {
	if m.os.staged != "" && m.boots > m.os.stagedAfter {
		info.OSImage = "Fedora CoreOS " + m.os.staged
	}
}
