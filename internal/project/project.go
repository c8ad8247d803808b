package project

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/pki"
)

// A Project is a Folder whose files one command has opened.
type Project struct {
	*Folder
	Now     time.Time
	Cluster *cluster.Cluster
	// State and Out are nil unless the Access asked for them.
	State *pki.State
	Out   *output.Dir

	dirLock      *flock.Flock
	warnedOfUndo bool
	// reissued has a line for each certificate that was issued again, and is not saved yet.
	reissued []string
	// mayHaveExpired is set by AllowExpired.
	mayHaveExpired []string
}

// An Access says what a command needs, in addition to cluster.yaml.
type Access struct {
	// Exclusive locks the folder against every other command that writes.
	Exclusive bool
	// State opens the state, which must exist.
	State bool
	// Current opens the output directory too, and refuses a state that is older than the output or cluster.lock.
	Current bool
}

// The usual kinds of Access.
var (
	ReadFile    = Access{}
	ReadState   = Access{State: true}
	ChangeFiles = Access{Exclusive: true}
	ChangeState = Access{Exclusive: true, State: true, Current: true}
)

// Open reads the files. The Project must be closed.
func (f *Folder) Open(needs Access) (*Project, error) {
	p := &Project{Folder: f, dirLock: flock.New(filepath.Dir(f.File), flock.SetFlag(os.O_RDONLY))}
	err := p.open(needs)
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Project) open(needs Access) (err error) {
	if needs.Exclusive {
		if err := p.lockDir(); err != nil {
			return err
		}
	}
	p.removeLeftoverSnapshots()
	p.Now = time.Now()
	p.Cluster, err = cluster.Load(p.File)
	if errors.Is(err, fs.ErrNotExist) {
		return refusal.NoClusterFile.For("", "there is no %s", p.File)
	} else if err != nil {
		return err
	}
	p.WarnOfProblems(p.Cluster.Warnings)
	if needs.State {
		err = p.OpenExistingState()
	}
	if err == nil && needs.Current {
		err = p.CheckStateIsCurrent()
	}
	return err
}

// Close unlocks the folder.
func (p *Project) Close() { _ = p.dirLock.Unlock() } // exiting unlocks too

// Lend unlocks the folder while another command runs, and then reads what that may have changed.
func (p *Project) Lend(run func() error) error {
	p.Close()
	failed := run()
	err := p.lockDir()
	if err == nil {
		err = p.OpenState()
	}
	if err == nil {
		err = p.CheckStateIsCurrent()
	}
	return cmp.Or(err, failed)
}

// Connection returns options for a connection whose certificates outlast a command of the given length.
func (p *Project) Connection(length time.Duration) live.Options {
	progress := func(message string) { p.Tell(Progress, p.Masked(message)) }
	from := p.issueTime()
	lifetime := p.Now.Sub(from) + length + time.Hour
	return live.Options{Server: p.Server, Now: from, Lifetime: lifetime, Network: p.Network, Progress: progress}
}

func (p *Project) Record() *lifecycle.Record { return lifecycle.Of(p.State) }

// lockDir locks the folder itself, because a lock file would be left behind even after bad input.
func (p *Project) lockDir() error {
	// Where directories cannot be locked, as on Windows, the state's own lock file still protects the state.
	if locked, err := p.dirLock.TryLock(); err == nil && !locked {
		p.Progress("Waiting for another bootsmith command in this directory to finish.")
		return p.dirLock.Lock()
	}
	return nil
}

func (f *Folder) WarnOfProblems(warnings cluster.Problems) {
	for _, warning := range warnings {
		warning.Message = "warning: " + warning.Message
		f.Tell(FileWarning, warning.String())
	}
}

// OpenState opens the state, which is empty before the first render.
func (p *Project) OpenState() (err error) {
	if p.State, err = pki.Open(p.StateDir(), p.Cluster); err != nil {
		return err
	}
	if problem := p.MissingSnapshot(); problem != "" {
		p.Warn("%s. Unless you have published that snapshot, run `bootsmith restore` again.", problem)
	}
	return nil
}

// OpenExistingState opens the state, and refuses one that is empty.
func (p *Project) OpenExistingState() error {
	if err := p.OpenState(); err != nil || p.State.Fingerprint() != "" {
		return err
	}
	return refusal.NoState.For("", "there is no state in %s yet", p.StateDir())
}

// Connect returns a client that can only read the cluster.
func (p *Project) Connect() (*live.Client, error) {
	return live.New(p.Cluster, p.State, p.Connection(0))
}

// Survey connects and surveys. It fails if it was interrupted, so that this never looks like a cluster that does not answer.
func (p *Project) Survey(ctx context.Context) (*live.Client, live.Survey, error) {
	client, err := p.Connect()
	if err != nil {
		return nil, live.Survey{}, err
	}
	return client, client.Survey(ctx), ctx.Err()
}
