package ops

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/pki"
)

// A session is a project, opened for one workflow.
type session struct {
	*Project
	now     time.Time
	cluster *cluster.Cluster
	// These are nil until the workflow asks for them.
	state  *pki.State
	out    *output.Dir
	client *live.Client

	dirLock       *flock.Flock
	warnedOfUndo  bool
	unlockRollout func()
}

// An access says what a workflow needs from its project, in addition to cluster.yaml.
type access struct {
	// exclusive locks the project directory against every other command that writes.
	exclusive bool
	// state opens the state, which must exist.
	state bool
	// current opens the output directory too, and refuses a state that is older than the output or cluster.lock.
	current bool
}

var (
	readFile    = access{}
	readState   = access{state: true}
	changeFiles = access{exclusive: true}
	changeState = access{exclusive: true, state: true, current: true}
)

// open starts a session, which must be closed.
func (p *Project) open(needs access) (_ *session, err error) {
	s := &session{Project: p, dirLock: p.newDirLock()}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if needs.exclusive {
		if err := s.lockDir(); err != nil {
			return nil, err
		}
	}
	s.removeLeftoverSnapshots()
	if err := s.load(); err != nil {
		return nil, err
	}
	p.warnOfProblems(s.cluster.Warnings)
	if needs.state {
		err = s.openExistingState()
	}
	if err == nil && needs.current {
		err = s.checkStateIsCurrent()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// life returns the state's lifecycle record.
func (s *session) life() *lifecycle.Record { return lifecycle.Of(s.state) }

func (s *session) close() {
	if s.unlockRollout != nil {
		s.unlockRollout()
	}
	_ = s.dirLock.Unlock() // exiting unlocks too
}

// newDirLock returns a lock on the project directory itself. A lock file would be left behind even after bad input.
func (p *Project) newDirLock() *flock.Flock {
	return flock.New(filepath.Dir(p.File), flock.SetFlag(os.O_RDONLY))
}

func (s *session) lockDir() error {
	// Where directories cannot be locked, as on Windows, the state's own lock file still protects the state.
	if locked, err := s.dirLock.TryLock(); err == nil && !locked {
		s.progress("Waiting for another bootsmith command in this directory to finish.")
		return s.dirLock.Lock()
	}
	return nil
}

func (s *session) load() (err error) {
	s.now = time.Now()
	if s.cluster, err = cluster.Load(s.File); errors.Is(err, fs.ErrNotExist) {
		return refuse(NoClusterFile, "", "there is no %s", s.File)
	}
	return err
}

func (p *Project) warnOfProblems(warnings cluster.Problems) {
	for _, warning := range warnings {
		warning.Message = "warning: " + warning.Message
		p.report(FileWarning, warning.String())
	}
}

// openState opens the state, which is empty before the first render.
func (s *session) openState() (err error) {
	if s.state, err = pki.Open(s.StateDir(), s.cluster); err != nil {
		return err
	}
	if problem := s.missingSnapshot(); problem != "" {
		s.warn("%s. Unless you have published that snapshot, run `bootsmith restore` again.", problem)
	}
	return nil
}

func (s *session) openExistingState() error {
	if err := s.openState(); err != nil || s.state.Fingerprint() != "" {
		return err
	}
	return refuse(NoState, "", "there is no state in %s yet", s.StateDir())
}

// connect creates a cluster client whose certificates outlast a workflow of the given length.
func (s *session) connect(length time.Duration) (err error) {
	s.client, err = live.New(s.cluster, s.state, live.Options{
		Server: s.Server, Now: s.now, Lifetime: length + time.Hour, Dial: s.Dial, Progress: func(message string) { s.report(Progress, message) },
	})
	return err
}

// survey surveys the cluster. It fails if it was interrupted, so that an
// interruption never looks like a cluster that does not answer.
func (s *session) survey(ctx context.Context) (live.Survey, error) {
	survey := s.client.Survey(ctx)
	return survey, ctx.Err()
}

// NodeNames lists the cluster's nodes and pools.
func NodeNames(c *cluster.Cluster) (names []string) {
	for _, node := range c.Configured() {
		names = append(names, node.Name)
	}
	return names
}

// pick returns the named nodes and pools, or all of them if none is named.
func (s *session) pick(names ...string) (nodes []cluster.Node, err error) {
	all := s.cluster.Configured()
	if len(names) == 0 {
		return all, nil
	}
	known, picked := NodeNames(s.cluster), map[int]bool{}
	for _, name := range names {
		i := slices.Index(known, strings.ToLower(name))
		if i < 0 {
			return nil, s.unknownNode(name, known)
		}
		if !picked[i] {
			nodes, picked[i] = append(nodes, all[i]), true
		}
	}
	return nodes, nil
}

func (s *session) unknownNode(name string, known []string) error {
	if meant := strictyaml.Nearest(name, known); meant != "" {
		return refuse(MisspeltNode, meant, "%s has no node %s", s.File, strictyaml.Quote(name))
	}
	return refuse(UnknownNode, name, "%s has no node %s", s.File, strictyaml.Quote(name))
}

// pickRendered is like pick, but returns only nodes that get a config. Naming any other node is an error.
func (s *session) pickRendered(names ...string) ([]cluster.Node, error) {
	nodes, err := s.pick(names...)
	foreign := func(n cluster.Node) bool { return !s.life().Renders(n) }
	if i := slices.IndexFunc(nodes, foreign); i >= 0 && len(names) > 0 {
		return nil, refuseAdoptedNode(nodes[i].Name)
	}
	return slices.DeleteFunc(slices.Clone(nodes), foreign), err
}

// allRendered lists every node and pool that gets a config.
func (s *session) allRendered() []cluster.Node {
	nodes, _ := s.pickRendered() // fails only on a name
	return nodes
}

func refuseAdoptedNode(name string) error {
	return refuse(AdoptedCluster, name, "%s is a control plane or etcd member, and in an adopted cluster bootsmith handles only workers", name)
}
