package fakecluster

import (
	"maps"
	"path"
	"slices"
	"sort"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
)

// An object never changes once it is stored, so that it can be encoded outside the lock.
type object interface {
	metav1.Object
	runtime.Object
}

func clone(o object) object { return o.DeepCopyObject().(object) }

func keyOf(o metav1.Object) string { return path.Join(o.GetNamespace(), o.GetName()) }

// historyLimit is about ten seconds of renewals at 5,000 nodes.
const historyLimit = 50_000

// A store holds the objects of one etcd cluster.
type store struct {
	revision    int64
	collections map[*resource]*collection
	changed     chan struct{} // made by the first watcher to wait, and closed by the next write
	// custom has the resource of each CustomResourceDefinition, by the definition's name.
	custom map[string]*resource
	// controllersDue says that something has changed which the controllers have yet to see.
	controllersDue bool
	// idleApplies have changed nothing. Each plan sends them again, and merging is slow.
	idleApplies map[applyRequest]bool

	podTraits map[string]Pod // by key
	evicted   []string
	// encryptedWith has the name of each Secret's encryption key, by the Secret's key.
	encryptedWith map[string]string
}

type collection struct {
	objects   map[string]object // by key
	history   []change          // every one after the revision `compacted`
	compacted int64
}

type change struct {
	revision int64
	event    watch.EventType
	object   object
	previous object // nil if it was added
}

func newStore() *store {
	s := &store{
		revision:      1,
		collections:   map[*resource]*collection{},
		custom:        map[string]*resource{},
		idleApplies:   map[applyRequest]bool{},
		podTraits:     map[string]Pod{},
		encryptedWith: map[string]string{},
	}
	for _, r := range resources {
		s.collections[r] = &collection{objects: map[string]object{}}
	}
	return s
}

// copy returns what a restore of a snapshot gives: the same objects, at a later revision, with no history.
func (s *store) copy() *store {
	const revisionBump = 1_000_000
	copied := newStore()
	copied.revision = s.revision + revisionBump
	copied.custom, copied.podTraits, copied.encryptedWith = maps.Clone(s.custom), maps.Clone(s.podTraits), maps.Clone(s.encryptedWith)
	for r, original := range s.collections {
		copied.collections[r] = &collection{objects: maps.Clone(original.objects), compacted: copied.revision}
	}
	return copied
}

// get returns nil if there is no such object.
func (s *store) get(r *resource, namespace, name string) object {
	return s.collections[r].objects[path.Join(namespace, name)]
}

// all lists the objects in the order of their keys.
func (s *store) all(r *resource) []object { return sortedByKey(s.collections[r].objects) }

func sortedByKey(objects map[string]object) []object {
	sorted := make([]object, 0, len(objects))
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		sorted = append(sorted, objects[key])
	}
	return sorted
}

// put creates or updates an object, which the caller must not change afterwards.
func (s *store) put(r *resource, o object) {
	objects, key := s.collections[r].objects, keyOf(o)
	o.GetObjectKind().SetGroupVersionKind(r.version.WithKind(r.kind))
	previous, event := objects[key], watch.Modified
	if previous == nil {
		event = watch.Added
		o.SetUID(uuid.NewUUID())
		if r != nodes { // a kubelet of the fake sets it
			o.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
		}
	} else {
		o.SetUID(previous.GetUID())
		o.SetCreationTimestamp(previous.GetCreationTimestamp())
	}
	objects[key] = o
	s.record(r, change{event: event, object: o, previous: previous})
}

// remove deletes an object, if there is one, and what depends on it.
func (s *store) remove(r *resource, namespace, name string) {
	if previous := s.get(r, namespace, name); previous != nil {
		delete(s.collections[r].objects, keyOf(previous))
		s.record(r, change{event: watch.Deleted, object: clone(previous), previous: previous})
		s.cleanUpAfter(r, previous)
	}
}

// cleanUpAfter does at once what the garbage collector and the finalizers do after a deletion.
func (s *store) cleanUpAfter(r *resource, deleted object) {
	switch r {
	case secrets:
		delete(s.encryptedWith, keyOf(deleted))
	case namespaces:
		for _, kind := range s.served() {
			s.removeWhere(kind, func(o object) bool { return o.GetNamespace() == deleted.GetName() })
		}
	case definitions:
		s.removeWhere(s.custom[deleted.GetName()], func(object) bool { return true })
		delete(s.custom, deleted.GetName())
	case deployments, daemonSets, statefulSets:
		owned := func(o object) bool { return metav1.IsControlledBy(o, deleted) }
		s.removeWhere(pods, owned)
		s.removeWhere(controllerRevisions, owned)
	}
}

// where lists the objects that match, in the order of their keys.
func (s *store) where(r *resource, matches func(object) bool) []object {
	found := map[string]object{}
	for key, o := range s.collections[r].objects {
		if matches(o) {
			found[key] = o
		}
	}
	return sortedByKey(found)
}

func (s *store) removeWhere(r *resource, matches func(object) bool) {
	for _, o := range s.where(r, matches) {
		s.remove(r, o.GetNamespace(), o.GetName())
	}
}

func (s *store) record(r *resource, c change) {
	s.revision++
	c.revision = s.revision
	c.object.SetResourceVersion(formatRevision(s.revision))
	s.controllersDue = s.controllersDue || concernsControllers(r, c)
	collection := s.collections[r]
	if collection.history = append(collection.history, c); len(collection.history) >= 2*historyLimit {
		collection.compacted = collection.history[historyLimit-1].revision
		collection.history = slices.Clone(collection.history[historyLimit:])
	}
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func formatRevision(revision int64) string { return strconv.FormatInt(revision, 10) }

func (s *store) nextChange() <-chan struct{} {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *store) changesAfter(r *resource, revision int64) ([]change, error) {
	collection := s.collections[r]
	if revision < collection.compacted {
		return nil, apierrors.NewResourceExpired("too old resource version: " + formatRevision(revision) + " (" + formatRevision(collection.compacted) + ")")
	}
	history := collection.history
	return history[sort.Search(len(history), func(i int) bool { return history[i].revision > revision }):], nil
}

// allAt lists the objects as they were at an earlier revision, in the order of their keys.
func (s *store) allAt(r *resource, revision int64) ([]object, error) {
	later, err := s.changesAfter(r, revision)
	if err != nil {
		return nil, err
	}
	objects := maps.Clone(s.collections[r].objects)
	for _, c := range slices.Backward(later) {
		if c.previous == nil {
			delete(objects, keyOf(c.object))
		} else {
			objects[keyOf(c.object)] = c.previous
		}
	}
	return sortedByKey(objects), nil
}

func (s *store) compact() {
	for _, collection := range s.collections {
		collection.history, collection.compacted = nil, s.revision
	}
}

func (s *store) ensureNamespace(name string) {
	if s.get(namespaces, "", name) == nil {
		s.put(namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
}
