package live

import (
	"context"
	"slices"
	"sync"
	"time"

	coordination "k8s.io/api/coordination/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live/wire"
)

const (
	leasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	// A watch is renewed this often, which bounds how long a connection that died silently goes unnoticed.
	watchSeconds = 30
)

// A nodeCache holds the cluster's Nodes and their Leases, from lists and watches.
type nodeCache struct {
	client *Client

	mutex      sync.Mutex
	nodes      map[string]*core.Node
	heartbeats map[string]*heartbeat
}

func (c *Client) newNodeCache() *nodeCache {
	return &nodeCache{client: c, nodes: map[string]*core.Node{}, heartbeats: map[string]*heartbeat{}}
}

func (cache *nodeCache) listNodes(ctx context.Context) (resourceVersion string, err error) {
	cache.mutex.Lock()
	clear(cache.nodes)
	cache.mutex.Unlock()
	return wire.List[core.NodeList](ctx, cache.client.conn, wire.NodesPath, meta.ListOptions{}, cache.put)
}

func (cache *nodeCache) listLeases(ctx context.Context) (resourceVersion string, err error) {
	return wire.List[coordination.LeaseList](ctx, cache.client.conn, leasesPath, meta.ListOptions{}, cache.put)
}

func (cache *nodeCache) put(object runtime.Object) {
	cache.mutex.Lock()
	defer cache.mutex.Unlock()
	switch object := object.(type) {
	case *core.Node:
		object.ManagedFields, object.Status.Images = nil, nil // most of a Node's size
		cache.nodes[object.Name] = object
		cache.heartbeatOf(object.Name)
	case *coordination.Lease:
		cache.heartbeatOf(object.Name).update(object, time.Now(), cache.client.conn.Now())
	}
}

func (cache *nodeCache) delete(object runtime.Object) {
	cache.mutex.Lock()
	defer cache.mutex.Unlock()
	if node, ok := object.(*core.Node); ok {
		delete(cache.nodes, node.Name)
	}
}

func (cache *nodeCache) heartbeatOf(name string) *heartbeat {
	if cache.heartbeats[name] == nil {
		cache.heartbeats[name] = &heartbeat{duration: defaultLeaseDuration, firstRead: time.Now()}
		if earlier, found := cache.client.stopped.LoadAndDelete(name); found {
			cache.heartbeats[name] = earlier.(*heartbeat)
		}
	}
	return cache.heartbeats[name]
}

// snapshot returns the registered nodes. asOf must be a time at which the cache was up to date.
func (cache *nodeCache) snapshot(asOf time.Time) map[string]Node {
	cache.mutex.Lock()
	defer cache.mutex.Unlock()
	nodes := make(map[string]Node, len(cache.nodes))
	for name, object := range cache.nodes {
		node := Node{Name: name, Roles: []cluster.Role{}, Version: object.Status.NodeInfo.KubeletVersion, object: object, kubelet: cache.heartbeats[name].state(asOf)}
		if node.Pool = object.Labels[kube.PoolLabel]; node.Pool != "" {
			node.Roles = []cluster.Role{cluster.RoleWorker}
		}
		if len(object.Status.Addresses) > 0 {
			node.Address = object.Status.Addresses[0].Address
		}
		nodes[name] = node
	}
	return nodes
}

// readNodes lists the Nodes. If one is Ready and its Lease looks old, readNodes waits to see whether that Lease advances.
func (c *Client) readNodes(ctx context.Context) (map[string]Node, error) {
	cache := c.newNodeCache()
	if _, err := cache.listNodes(ctx); err != nil {
		return nil, err
	}
	for round := 0; ; round++ {
		// The time is taken before the list, so that a slow answer is not mistaken for a Lease that was not renewed.
		asOf := time.Now()
		if _, err := cache.listLeases(ctx); err != nil {
			return nil, err
		}
		nodes := cache.snapshot(asOf)
		var doubtful []string
		for name, node := range nodes {
			if node.kubelet == kubeletUnconfirmed && node.ReportsReady() {
				doubtful = append(doubtful, name)
			}
		}
		if len(doubtful) == 0 {
			for name, node := range nodes {
				if node.kubelet == kubeletStopped {
					c.stopped.Store(name, cache.heartbeats[name])
				}
			}
			return nodes, nil
		}
		slices.Sort(doubtful)
		observation := cache.heartbeats[doubtful[0]].observation()
		if round == 0 {
			c.conn.Progress("Waiting up to %s to see whether the kubelet of %s renews its Lease.", observation, words.Some(doubtful))
		}
		if err := parallel.Sleep(ctx, observation/5); err != nil {
			return nil, err
		}
	}
}

// watch keeps the cache up to date from one API server, until the context ends or the watch cannot be resumed.
func (cache *nodeCache) watch(ctx context.Context, server, path, resourceVersion string) {
	for started := (time.Time{}); resourceVersion != "" && time.Since(started) > time.Second; {
		started = time.Now()
		resourceVersion = cache.watchOnce(ctx, server, path, resourceVersion)
	}
}

// watchOnce returns the resourceVersion from which to resume, or "" if the collection must be listed again.
func (cache *nodeCache) watchOnce(ctx context.Context, server, path, resourceVersion string) string {
	ctx, cancel := context.WithTimeout(ctx, watchSeconds*time.Second+wire.ProbeTimeout)
	defer cancel()
	events, err := cache.client.conn.Watch(ctx, server, path, resourceVersion, watchSeconds)
	if err != nil {
		return ""
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		object, ok := event.Object.(meta.Object)
		switch {
		case !ok || event.Type == watch.Error:
			return ""
		case event.Type == watch.Deleted:
			cache.delete(event.Object)
		case event.Type != watch.Bookmark:
			cache.put(event.Object)
		}
		resourceVersion = object.GetResourceVersion()
	}
	return resourceVersion
}

// A Watcher surveys the cluster repeatedly. It lists the Nodes once, and then watches them.
type Watcher struct {
	cache    *nodeCache
	server   string          // the API server that is being watched
	watching context.Context // ends when either watch does
	stop     context.CancelFunc
	watches  sync.WaitGroup
	// nextProbe is the index of the worker whose status port is asked first, when there is no time for all.
	nextProbe int
}

// NewWatcher makes a Watcher, which must be closed.
func (c *Client) NewWatcher() *Watcher { return &Watcher{cache: c.newNodeCache(), stop: func() {}} }

func (w *Watcher) Close() {
	w.stop()
	w.watches.Wait()
}

// Survey is like Client.Survey, but never waits for a Lease: a node is not Ready until its Lease is seen to be fresh.
func (w *Watcher) Survey(ctx context.Context) Survey {
	return w.cache.client.survey(ctx, w.nodes, &w.nextProbe)
}

func (w *Watcher) nodes(ctx context.Context) (map[string]Node, error) {
	if client := w.cache.client; w.server != client.conn.Server() || w.watching.Err() != nil {
		w.Close()
		w.server = ""
		nodesVersion, err := w.cache.listNodes(ctx)
		if err != nil {
			return nil, err
		}
		leasesVersion, err := w.cache.listLeases(ctx)
		if err != nil {
			return nil, err
		}
		watching, stop := context.WithCancel(ctx)
		w.server, w.watching, w.stop = client.conn.Server(), watching, stop
		server := w.server
		for path, resourceVersion := range map[string]string{wire.NodesPath: nodesVersion, leasesPath: leasesVersion} {
			w.watches.Go(func() {
				defer stop()
				w.cache.watch(watching, server, path, resourceVersion)
			})
		}
	}
	return w.cache.snapshot(time.Now()), nil
}
