// Package project opens and saves a cluster's files: cluster.yaml, the state, cluster.lock and the output directory.
// It writes them in an order that survives a crash, and checks whatever derives from the state against the state.
package project

import (
	"cmp"
	"context"
	"net"
	"path/filepath"
	"sync/atomic"
	"time"

	"example.com/bootsmith/internal/live"
)

// A Folder locates one cluster's files, and connects workflows to the cluster's machines and to the operator.
type Folder struct {
	// File is the path of cluster.yaml.
	File string
	// StateFlag and OutFlag override the default directories, which are state and out next to cluster.yaml.
	StateFlag, OutFlag string
	// Server is the API server's URL, for an operator who cannot reach the nodes' own addresses.
	Server string
	// Network leads to the cluster's machines.
	Network live.Network

	// Today is the date by which versions are judged too old. If it is zero, none is judged.
	Today time.Time
	// DialPublishers, if it is not nil, makes the connections of `lock` and `bundle`, with no proxy.
	DialPublishers func(ctx context.Context, network, address string) (net.Conn, error)

	// ParentRollout holds the Lease, if this command was started by its --provision.
	ParentRollout string

	// Each of the fields below may be nil.

	// Report receives the workflow's events, from several goroutines at once.
	Report func(Event)
	// Confirm asks the operator a yes-or-no question.
	Confirm func(ctx context.Context, question string) bool
	// TrackRender is told when a render of total nodes starts. It may read done until stop is called.
	TrackRender func(total int, done *atomic.Int64) (stop func())
}

// PathOrDefault returns the given path or, if that is empty, the path of name next to cluster.yaml.
func (f *Folder) PathOrDefault(given, name string) string {
	return cmp.Or(given, filepath.Join(filepath.Dir(f.File), name))
}

// StateDir returns the directory that holds the keys.
func (f *Folder) StateDir() string { return f.PathOrDefault(f.StateFlag, "state") }

// OutDir returns the directory that holds the configs.
func (f *Folder) OutDir() string { return f.PathOrDefault(f.OutFlag, "out") }

// Quiet returns the same Folder, but one that reports nothing.
func (f *Folder) Quiet() *Folder {
	quiet := *f
	quiet.Report = nil
	return &quiet
}
