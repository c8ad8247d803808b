package fakecluster

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

const (
	helperPrefix = "bootsmith-helper-"
	// kubeletCertificate stands for the file that the kubelet's symbolic link points to.
	kubeletCertificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

// Go code stands in for the scripts of templates/host. It keeps each machine's files in memory, and a switch always
// succeeds at once.

// File returns one of the machine's files, as it is now.
func (m *Machine) File(name string) (text string) {
	m.cluster.locked(func() { text = m.files[name].Content })
	return text
}

// SetFile edits one of the machine's files by hand.
func (m *Machine) SetFile(name, text string) {
	m.cluster.locked(func() { m.files[name] = nodefiles.File{Path: name, Mode: 0o644, Content: text} })
}

// Fill makes the kubelet refuse any more pods, unless one is critical enough to evict another.
func (m *Machine) Fill() { m.cluster.locked(func() { m.full = true }) }

// Script returns the node and the script, with its arguments, of a request that runs one. For any other, both are "".
func (r Request) Script() (node, script string) {
	words := r.Query["command"]
	if i := slices.Index(words, "-c"); i >= 0 {
		node, _, _ = strings.Cut(strings.TrimPrefix(path.Base(path.Dir(r.Path)), helperPrefix), "--")
		script = cmp.Or(strings.Join(words[i+2:], " "), "retire") // the only one that systemd runs, with no name
	}
	return node, script
}

func (m *Machine) createHelperPod(call apiCall) (int, any, error) {
	var pod corev1.Pod
	if err := json.Unmarshal(call.body, &pod); err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	pod.Namespace, pod.Name, pod.Status.Phase = call.namespace, fmt.Sprint(helperPrefix, pod.Spec.NodeName, "--", call.store.revision), corev1.PodRunning
	if node := m.cluster.machines[pod.Spec.NodeName]; node.full && pod.Spec.PriorityClassName == "" {
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Message: "Pod was rejected: Node didn't have enough resource: pods"}
	} else if node.full {
		call.store.evicted = append(call.store.evicted, "a pod on "+pod.Spec.NodeName)
	}
	call.store.put(pods, &pod)
	return http.StatusCreated, &pod, nil
}

func deleteHelperPods(call apiCall) (int, any, error) {
	for _, pod := range call.store.all(pods) {
		if strings.HasPrefix(pod.GetName(), helperPrefix) {
			call.store.remove(pods, pod.GetNamespace(), pod.GetName())
		}
	}
	return http.StatusOK, struct{}{}, nil
}

func (m *Machine) serveExec(w http.ResponseWriter, r *http.Request) {
	node, script := Request{Path: r.URL.Path, Query: r.URL.Query()}.Script()
	if _, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name}); err != nil {
		return
	}
	opened := make(chan openingStream, 4) // stdin, stdout, stderr and the status
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replySent <-chan struct{}) error {
		opened <- openingStream{stream, replySent}
		return nil
	})
	if conn == nil {
		return
	}
	defer func() { _ = conn.Close() }()
	streams := map[string]httpstream.Stream{}
	for len(streams) < cap(opened) {
		select {
		case stream := <-opened:
			<-stream.replySent
			streams[stream.Headers().Get(corev1.StreamType)] = stream
		case <-conn.CloseChan():
			return
		}
	}
	stdin, err := io.ReadAll(streams[corev1.StreamTypeStdin])
	if err != nil {
		return
	}
	var stdout string
	m.cluster.locked(func() { stdout, err = m.cluster.machines[node].runScript(script, stdin) })
	status := metav1.Status{Status: metav1.StatusSuccess}
	if err != nil {
		status = *statusOf(err)
	}
	_, _ = io.WriteString(streams[corev1.StreamTypeStdout], stdout) // fails only if the client has left
	_ = json.NewEncoder(streams[corev1.StreamTypeError]).Encode(status)
	for _, stream := range streams {
		_ = stream.Close()
	}
	<-conn.CloseChan()
}

// installFiles gives a machine that has just booted the files of its config.
func (m *Machine) installFiles() error {
	config, err := unpack.Config(m.config.raw)
	m.files, m.units = map[string]nodefiles.File{}, config.Units
	for name, text := range config.Files {
		m.files[name] = nodefiles.File{Path: name, Mode: config.Modes[name], Content: text}
	}
	m.kubeletIssuer = firstSubject(m.config.pki["ca.crt"])
	return err
}

func (m *Machine) runScript(script string, stdin []byte) (string, error) {
	name, _, _ := strings.Cut(script, " ")
	var output strings.Builder
	switch {
	case m.off:
		return "", fmt.Errorf("%s is off", m.config.name)
	case name == "inspect":
		for _, file := range m.files {
			fmt.Fprintf(&output, "file %o %x %s\n", file.Mode, sha256.Sum256([]byte(file.Content)), file.Path)
		}
		settings := unpack.Files{unpack.NodeEnv: m.files[unpack.NodeEnv].Content}
		for download := range slices.Chunk(strings.Fields(settings.Setting("DOWNLOADS")), 3) {
			fmt.Fprintf(&output, "file 755 %s %s/%s\n", download[1], settings.Setting("BIN_DIR"), download[0])
		}
		for unit, state := range m.units {
			fmt.Fprintf(&output, "unit %s %s\n", unit, state)
		}
	case name == "read":
		files := map[string]nodefiles.File{}
		for file := range strings.FieldsSeq(string(stdin)) {
			files[file] = m.files[file]
		}
		return pack(files), nil
	case name == "derive":
		made := map[string]nodefiles.File{"etcd-image": {Content: "registry.k8s.io/etcd:" + m.etcdVersion + "-0\n"}}
		if m.config.runsAPIServer {
			made["/etc/kubernetes/manifests/kube-apiserver.yaml"] = nodefiles.File{Mode: 0o600, Content: "metadata:\n  labels:\n    tier: control-plane\n"}
		}
		return pack(made), nil
	case name == "download":
		m.switched = false
	case name == "start":
		return "", m.switchFiles(stdin)
	case name == "result":
		return map[bool]string{true: "applied", false: "none"}[m.switched], nil
	case script == "keys clients":
		return kubeletCertificate + " - " + base64.StdEncoding.EncodeToString(certificateFrom(m.kubeletIssuer)), nil
	case script == "system reboot":
		node := m.node().DeepCopy()
		node.Status.NodeInfo.BootID += "+"
		m.registeredIn.store.put(nodes, node)
	case name != "cluster" && name != "keys" && name != "retire":
		return "", fmt.Errorf("the fake cluster has no stand-in for %s.sh", name)
	}
	return output.String(), nil
}

func (m *Machine) switchFiles(archive []byte) error {
	generation, reader := map[string]nodefiles.File{}, tar.NewReader(bytes.NewReader(archive))
	for header, err := reader.Next(); err == nil; header, err = reader.Next() {
		content, _ := io.ReadAll(reader) // a cut archive lacks its last file
		generation[header.Name] = nodefiles.File{Path: strings.TrimPrefix(header.Name, "new"), Mode: fs.FileMode(header.Mode), Content: string(content)}
	}
	if generation["bootsmith-apply.service"].Content == "" {
		return io.ErrUnexpectedEOF
	}
	for line := range strings.Lines(generation["operations"].Content) {
		switch operation, name, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case operation == "drop":
			delete(m.files, name)
		case operation == "keep":
		case path.Dir(name) == path.Dir(kubeletCertificate):
			m.kubeletIssuer = unpack.Files{"": generation["new"+name].Content}.Certificate("").RawIssuer
		default:
			m.files[name] = generation["new"+name]
		}
	}
	// As overlap.sh does.
	for _, name := range kube.CrossSignedLeaves() {
		if file, has := m.files[kube.PKIDir+name]; has {
			file.Content = strings.SplitAfter(file.Content, "-----END CERTIFICATE-----\n")[0] + m.files[kube.PKIDir+kube.CrossSignedCertificate].Content
			m.files[file.Path] = file
		}
	}
	if err := m.config.readKubeadm(m.files["/etc/bootsmith/kubeadm.yaml"].Content); err != nil {
		return err
	}
	m.config.pki, m.switched = map[string]string{}, true
	for name, file := range m.files {
		if relative, inside := strings.CutPrefix(name, kube.PKIDir); inside {
			m.config.pki[relative] = file.Content
		}
	}
	return m.restartWithNewKeys()
}

func pack(files map[string]nodefiles.File) string {
	var packed strings.Builder
	writer := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		// Nothing can fail in memory.
		_ = writer.WriteHeader(&tar.Header{Name: name, Mode: int64(files[name].Mode), Size: int64(len(files[name].Content))})
		_, _ = io.WriteString(writer, files[name].Content)
	}
	_ = writer.Close()
	return packed.String()
}
