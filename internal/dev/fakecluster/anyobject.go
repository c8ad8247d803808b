package fakecluster

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// The methods in this file read and change objects of any kind in the newest etcd cluster, whatever its health.

// Object returns a copy of an object, or nil if there is no such object or kind.
func (c *Cluster) Object(kind, namespace, name string) *unstructured.Unstructured {
	c.t.Helper()
	var found object
	c.locked(func() {
		if call, err := c.newest().store.callFor(kind, namespace, name); err == nil {
			found, _ = call.find()
		}
	})
	if found == nil {
		return nil
	}
	copied := &unstructured.Unstructured{}
	assert.NoError(c.t, copied.UnmarshalJSON(toJSON(found)))
	return copied
}

// ApplyAs applies YAML documents in order, as `kubectl apply --server-side --force-conflicts` does.
func (c *Cluster) ApplyAs(manager, yamlDocuments string) {
	c.t.Helper()
	c.mustChange(func(s *store) error { return s.applyAs(manager, yamlDocuments) })
}

// PatchAs sends a JSON merge patch. Unlike one through the API it may set a status, such as a Job's.
func (c *Cluster) PatchAs(manager, kind, namespace, name, mergePatchJSON string) {
	c.t.Helper()
	c.mustChange(func(s *store) error { return s.patchAs(manager, kind, namespace, name, mergePatchJSON) })
}

// DeleteObject deletes an object at once, with what depends on it. It fails the test if there is none.
func (c *Cluster) DeleteObject(kind, namespace, name string) {
	c.t.Helper()
	c.mustChange(func(s *store) error { return s.deleteObject(kind, namespace, name) })
}

func (c *Cluster) mustChange(change func(*store) error) {
	c.t.Helper()
	var err error
	c.locked(func() { err = change(c.newest().store) })
	if err != nil {
		c.t.Errorf("fakecluster: %v", err)
	}
}

func (s *store) callFor(kind, namespace, name string) (apiCall, error) {
	for _, r := range s.served() {
		if r.kind != kind {
			continue
		}
		call := apiCall{store: s, resource: r, name: name}
		if r.namespaced {
			call.namespace = cmp.Or(namespace, metav1.NamespaceDefault)
		}
		return call, nil
	}
	return apiCall{}, fmt.Errorf("there is no kind %q", kind)
}

func (s *store) applyAs(manager, yamlDocuments string) error {
	return s.eachDocument(manager, yamlDocuments, apply)
}

// createMissing leaves the objects that exist as they are, as `kubectl create` does.
func (s *store) createMissing(yamlDocuments string) error {
	return s.eachDocument("kubectl-create", yamlDocuments, func(call apiCall) (int, any, error) {
		if _, err := call.find(); err == nil {
			return 0, nil, nil
		}
		return apply(call)
	})
}

func (s *store) eachDocument(manager, yamlDocuments string, send func(apiCall) (int, any, error)) error {
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(yamlDocuments)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := s.sendDocument(manager, document, send); err != nil {
			return err
		}
	}
}

func (s *store) sendDocument(manager string, document []byte, send func(apiCall) (int, any, error)) error {
	var header *metav1.PartialObjectMetadata // stays nil for a document of only comments
	if err := yaml.Unmarshal(document, &header); err != nil || header == nil {
		return err
	}
	call, err := s.callFor(header.Kind, header.Namespace, header.Name)
	if err != nil {
		return err
	}
	call.query = url.Values{"fieldManager": {manager}, "force": {"true"}}
	call.body = document
	if _, _, err := send(call); err != nil {
		return fmt.Errorf("applying %s %s: %w", header.Kind, keyOf(header), err)
	}
	return nil
}

func (s *store) patchAs(manager, kind, namespace, name, mergePatchJSON string) error {
	call, err := s.callFor(kind, namespace, name)
	if err != nil {
		return err
	}
	call.query = url.Values{"fieldManager": {manager}}
	call.body = []byte(mergePatchJSON)
	call.writesStatus = true
	_, _, err = mergePatch(call)
	return err
}

func (s *store) deleteObject(kind, namespace, name string) error {
	call, err := s.callFor(kind, namespace, name)
	if err != nil {
		return err
	}
	if _, err := call.find(); err != nil {
		return err
	}
	if call.resource == nodes {
		s.deleteNode(name)
	} else {
		s.remove(call.resource, call.namespace, name)
	}
	return nil
}
