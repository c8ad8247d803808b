package fakecluster

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/helm"
)

// Go code stands in for charts.sh and Helm. It keeps releases in Secrets of Helm's own format, and runs no hooks.

// A Chart stands for a chart's archive.
type Chart struct {
	Name, Version string
	// Render returns the manifest of a release, whose objects must name their namespace.
	Render func(release, namespace string, values map[string]any) string
}

// PublishChart makes a chart available by its archive's SHA-256.
func (c *Cluster) PublishChart(sha256 string, chart Chart) {
	c.locked(func() { c.charts[sha256] = chart })
}

// A Revision is one revision of a Helm release.
type Revision struct {
	Number int `json:"version"`
	Info   struct {
		Status string `json:"status"`
	} `json:"info"`
	Chart struct {
		Metadata struct{ Name, Version string } `json:"metadata"`
	} `json:"chart"`
	Values   map[string]any `json:"config"`
	Manifest string         `json:"manifest"`

	labels map[string]string
}

// Release returns the latest revision of a release, or nil.
func (c *Cluster) Release(namespace, name string) (latest *Revision) {
	c.locked(func() {
		if history := c.newest().store.history(namespace, name); len(history) > 0 {
			latest = &history[len(history)-1]
		}
	})
	return latest
}

// UninstallRelease does what `helm uninstall` does.
func (c *Cluster) UninstallRelease(namespace, name string) {
	c.locked(func() { c.newest().store.uninstall(namespace, name) })
}

func revisionName(release string, number int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", release, number)
}

func (s *store) history(namespace, name string) (history []Revision) {
	for {
		secret, exists := s.get(secrets, namespace, revisionName(name, len(history)+1)).(*corev1.Secret)
		if !exists {
			return history
		}
		revision := Revision{labels: secret.Labels}
		// The fake has written it.
		unzipped, _ := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
		_ = json.NewDecoder(unzipped).Decode(&revision)
		history = append(history, revision)
	}
}

func (s *store) putRevision(namespace, name string, revision Revision, status string) {
	revision.Info.Status = status
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_ = json.NewEncoder(writer).Encode(revision) // nothing can fail in memory
	_ = writer.Close()
	labels := maps.Clone(revision.labels)
	maps.Copy(labels, map[string]string{"owner": "helm", "name": name, "version": strconv.Itoa(revision.Number), "status": status})
	s.put(secrets, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: revisionName(name, revision.Number), Labels: labels},
		Data:       map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, zipped.Bytes())},
	})
}

func objectsIn(manifest string) (objects []metav1.PartialObjectMetadata) {
	for document := range strings.SplitSeq(manifest, "\n---") {
		var header metav1.PartialObjectMetadata
		if yaml.Unmarshal([]byte(document), &header) == nil && header.Name != "" {
			objects = append(objects, header)
		}
	}
	return objects
}

// deleteLeftovers deletes the objects of a manifest that the next one lacks.
func (s *store) deleteLeftovers(manifest, next string) {
	for _, object := range objectsIn(manifest) {
		stays := func(other metav1.PartialObjectMetadata) bool {
			return other.Kind == object.Kind && keyOf(&other) == keyOf(&object)
		}
		if !slices.ContainsFunc(objectsIn(next), stays) {
			_ = s.deleteObject(object.Kind, object.Namespace, object.Name) // it may be gone
		}
	}
}

// deploy adds a revision. As with --wait, that fails if a pod of it cannot start.
func (s *store) deploy(namespace, name string, next Revision) error {
	history := s.history(namespace, name)
	next.Number = len(history) + 1
	s.ensureNamespace(namespace)
	err := s.applyAs("helm", next.Manifest)
	if len(history) > 0 {
		s.deleteLeftovers(history[len(history)-1].Manifest, next.Manifest)
	}
	if err == nil && strings.Contains(next.Manifest, "image: missing") {
		err = fmt.Errorf("resource Deployment/%s/%s not ready", namespace, name)
	}
	if err != nil {
		s.putRevision(namespace, name, next, "failed")
		return exitError{3, "bootsmith: error: cannot install the chart " + name + ": " + err.Error()}
	}
	for _, earlier := range history {
		if earlier.Info.Status == "deployed" {
			s.putRevision(namespace, name, earlier, "superseded")
		}
	}
	s.putRevision(namespace, name, next, "deployed")
	return nil
}

func (s *store) uninstall(namespace, name string) {
	for _, revision := range s.history(namespace, name) {
		s.deleteLeftovers(revision.Manifest, "")
		s.remove(secrets, namespace, revisionName(name, revision.Number))
	}
}

func (m *Machine) runCharts(verb, name string, input map[string]nodefiles.File) (string, error) {
	files := map[string]nodefiles.File{}
	for path, file := range input {
		files["/etc/bootsmith/"+strings.TrimPrefix(path, "etc/")] = file
	}
	releases := helm.ReadReleases(map[string]string{helm.Dir + "list": files[helm.Dir+"list"].Content})
	release := releases[slices.IndexFunc(releases, func(r helm.Release) bool { return r.Name == name })]
	chart, published := m.cluster.charts[release.SHA256]
	if !published {
		return "", exitError{3, "bootsmith: error: cannot download the chart " + name}
	}
	var next Revision
	if err := json.Unmarshal([]byte(files[helm.Dir+name+"/values.json"].Content), &next.Values); err != nil {
		return "", err
	}
	next.Chart.Metadata.Name, next.Chart.Metadata.Version = chart.Name, chart.Version
	next.Manifest = chart.Render(name, release.Namespace, next.Values)
	if verb == "preview" {
		text, err := json.Marshal(next)
		return string(text), err
	}
	number := len(m.etcd.store.history(release.Namespace, name)) + 1
	next.labels = map[string]string{"bootsmith/revision": strconv.Itoa(number), "bootsmith/digest": release.Digest(files)}
	return "", m.etcd.store.deploy(release.Namespace, name, next)
}

func (m *Machine) runHelm(verb, namespace, name string, args []string) error {
	if verb == "uninstall" {
		m.etcd.store.uninstall(namespace, name)
		return nil
	}
	number, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	return m.etcd.store.deploy(namespace, name, m.etcd.store.history(namespace, name)[number-1])
}
