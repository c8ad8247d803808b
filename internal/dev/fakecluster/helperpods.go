package fakecluster

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
)

const (
	helperPrefix = "bootsmith-helper-"
	// kubeletCertificate stands for the file that the kubelet's symbolic link points to.
	kubeletCertificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

// Go code stands in for the scripts of templates/host. It keeps each machine's files in memory.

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

// Script returns the node and the script, with its arguments, of a request that runs a program in a helper pod.
// Of a program that is no script, it returns the name. For any other request, both are "".
func (r Request) Script() (node, script string) {
	words := r.Query["command"]
	if len(words) == 0 {
		return "", ""
	}
	node, _, _ = strings.Cut(strings.TrimPrefix(path.Base(path.Dir(r.Path)), helperPrefix), "--")
	if i := slices.Index(words, "-c"); i >= 0 {
		return node, cmp.Or(strings.Join(words[i+2:], " "), "retire") // the only one that systemd runs, with no name
	}
	return node, path.Base(words[slices.Index(words, "--")+1])
}

// An exitError is a program that has run, and failed.
type exitError struct {
	status int
	stderr string
}

func (e exitError) Error() string { return e.stderr }

func (m *Machine) createHelperPod(call apiCall) (int, any, error) {
	var pod corev1.Pod
	if err := json.Unmarshal(call.body, &pod); err != nil {
		return 0, nil, apierrors.NewBadRequest(err.Error())
	}
	pod.Namespace, pod.Name, pod.Status.Phase = call.namespace, fmt.Sprint(helperPrefix, pod.Spec.NodeName, "--", call.store.revision), corev1.PodRunning
	if node := m.cluster.machines[pod.Spec.NodeName]; node == nil || !node.kubeletReports() {
		pod.Status.Phase = corev1.PodPending
	} else if node.full && pod.Spec.PriorityClassName == "" {
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Message: "Pod was rejected: Node didn't have enough resource: pods"}
	} else if node.full {
		call.store.evicted = append(call.store.evicted, "a pod on "+pod.Spec.NodeName)
	}
	if pod.Status.Phase == corev1.PodRunning && slices.Contains(pod.Spec.Containers[0].Command, "certify") {
		m.cluster.machines[pod.Spec.NodeName].startCertifying(call.store, &pod)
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
	in, out := wsstream.ReadChannel, wsstream.WriteChannel
	conn := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{
		remotecommand.StreamProtocolV5Name: {Binary: true, Channels: []wsstream.ChannelType{in, out, out, out}},
	})
	_, streams, err := conn.Open(w, r)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	stdin, err := io.ReadAll(streams[remotecommand.StreamStdIn])
	if err != nil {
		return
	}
	var stdout string
	err = m.withStorage(func() (err error) {
		host := m.cluster.machines[node]
		if host == nil || !m.reaches(host) || !host.accepts(kube.KubeletPort) && host.config.pki["kubelet-server.crt"] != "" {
			return fmt.Errorf("error dialing backend: %s does not answer", node)
		}
		if m.etcd.store.get(pods, r.PathValue("namespace"), r.PathValue("name")) == nil {
			return apierrors.NewNotFound(pods.groupResource(), r.PathValue("name"))
		}
		if err := m.verifyKubelet(host); err != nil {
			return err
		}
		stdout, err = host.runScript(r.RemoteAddr, script, stdin)
		return err
	})
	status := metav1.Status{Status: metav1.StatusSuccess}
	if exit, ran := errors.AsType[exitError](err); ran {
		code := metav1.StatusCause{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(exit.status)}
		status = metav1.Status{
			Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{code}},
		}
		_, _ = io.WriteString(streams[remotecommand.StreamStdErr], exit.stderr)
	} else if err != nil {
		status = *statusOf(err)
	}
	_, _ = io.WriteString(streams[remotecommand.StreamStdOut], stdout) // fails only if the client has left
	_ = json.NewEncoder(streams[remotecommand.StreamErr]).Encode(status)
}

// installFiles gives a machine that has just booted the files of its config.
func (m *Machine) installFiles(config unpack.Machine) {
	m.files, m.units = map[string]nodefiles.File{}, config.Units
	for name, text := range config.Files {
		m.files[name] = nodefiles.File{Path: name, Mode: config.Modes[name], Content: text}
	}
	m.kubeletIssuer = firstSubject(m.config.pki["ca.crt"])
}

func (m *Machine) runScript(from, script string, stdin []byte) (string, error) {
	name, _, _ := strings.Cut(script, " ")
	var output strings.Builder
	m.watchSwitch()
	switch {
	case m.suffers(BreaksHelperPods):
		return "", errors.New("unable to upgrade connection: Debug endpoints are disabled")
	case name == "curl" && m.suffers(BreaksPodNetwork):
		return "", exitError{6, "curl: (6) Could not resolve host: kubernetes.default.svc"}
	case name == "inspect":
		if m.previous != nil {
			output.WriteString("switching\n")
		}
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
			manifest, err := apiServerManifest(unpackArchive(stdin)["kubeadm.yaml"].Content)
			if err != nil {
				return "", err
			}
			made["/etc/kubernetes/manifests/kube-apiserver.yaml"] = nodefiles.File{Mode: 0o600, Content: manifest}
		}
		return pack(made), nil
	case name == "download":
		m.result = ""
	case name == "start":
		return "", m.startSwitch(from, stdin)
	case name == "result":
		return m.switchResult(from, script == "result confirm"), nil
	case name == "cluster":
		if strings.HasPrefix(script, "cluster helm") || strings.HasPrefix(script, "cluster charts") && !strings.Contains(script, "preview") {
			m.tell(from, RunsHelm)
		}
		return m.runClusterScript(strings.Fields(script)[1:], unpackArchive(stdin))
	case script == "keys clients":
		fmt.Fprintln(&output, kubeletCertificate, "-", base64.StdEncoding.EncodeToString(certificateFrom(m.kubeletIssuer)))
		fmt.Fprintln(&output, nodespec.ServingCertificate, "-", base64.StdEncoding.EncodeToString([]byte(m.files[nodespec.ServingCertificate].Content)))
	case script == "system reboot":
		m.tell(from, Reboots)
		m.reboot()
	case name == "snapshot":
		return m.readSnapshot(strings.TrimSpace(script[len(name):])), nil
	case strings.HasPrefix(script, "system fetch "), strings.HasPrefix(script, "system fcos "):
		return m.runOSScript(script)
	case name == "retire":
		m.tell(from, Retires)
		m.retiring = true
	case !slices.Contains([]string{"keys", "images", "true", "curl"}, name):
		return "", fmt.Errorf("the fake cluster has no stand-in for %s.sh", name)
	}
	return output.String(), nil
}

// apiServerManifest has the one flag that the fake's API servers heed.
func apiServerManifest(kubeadmDocuments string) (string, error) {
	config := nodeConfig{labels: map[string]string{}}
	err := config.readKubeadm(kubeadmDocuments)
	const manifest = "metadata:\n  labels:\n    tier: control-plane\nspec:\n  containers:\n  - command: [%q]\n"
	return fmt.Sprintf(manifest, "--etcd-servers="+strings.Join(config.etcdServers, ",")), err
}

// unpackArchive reads the input of a script. A cut archive lacks its last files.
func unpackArchive(archive []byte) map[string]nodefiles.File {
	files, reader := map[string]nodefiles.File{}, tar.NewReader(bytes.NewReader(archive))
	for header, err := reader.Next(); err == nil; header, err = reader.Next() {
		content, err := io.ReadAll(reader)
		if err != nil {
			return nil
		}
		files[header.Name] = nodefiles.File{Path: header.Name, Mode: fs.FileMode(header.Mode), Content: string(content)}
	}
	return files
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
