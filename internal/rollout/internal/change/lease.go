package change

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	coordination "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/refusal"
)

const (
	leaseName = "bootsmith-rollout"
	leasePath = wire.LeasesPath + "/" + leaseName

	leaseRenewal  = 2 * time.Second
	leaseDuration = 5 * leaseRenewal
	// leaseTrust leaves a request some seconds to arrive, before another command could take the Lease.
	leaseTrust = 3 * leaseRenewal
)

// A Lease is the right to change the cluster. It is renewed until it is released.
type Lease struct {
	// Holder is unique to one command.
	Holder string
	// Lost ends, with a refusal as its cause, once the Lease is seen to be another's, or gone.
	Lost context.Context

	conn *wire.Conn
	lose context.CancelCauseFunc
	// borrowed means that the command that started this one holds the Lease, and renews it.
	borrowed bool
	renewing sync.WaitGroup
	// turn lets one renewal run at a time. Unlike a mutex, the wait for it ends with the context.
	turn *semaphore.Weighted
	// provenAt is when the last successful renewal began.
	provenAt atomic.Pointer[time.Time]
}

func locked(holder string) error {
	return refusal.RolloutLocked.For("", "another rollout is under way, by %s", holder)
}

// Lock takes the Lease, unless parent holds it. No clocks are compared: a Lease is free once it is seen not to be renewed.
func (c *Cluster) Lock(ctx context.Context, parent string) (*Lease, error) {
	machine, _ := os.Hostname() // only for a message
	l := &Lease{conn: c.conn, turn: semaphore.NewWeighted(1)}
	l.Holder = fmt.Sprintf("process %d on %s, since %s (%.8s)", os.Getpid(), machine, time.Now().UTC().Format(time.RFC3339), rand.Text())
	l.Lost, l.lose = context.WithCancelCause(context.Background())
	stored, err := l.read(ctx)
	if err == nil && parent != "" && holderOf(stored) == parent {
		l.Holder, l.borrowed = parent, true
		return l, nil
	}
	if err == nil && stored.ResourceVersion != "" {
		c.conn.Progress("%s holds the rollout lock. Checking whether that command still runs.", holderOf(stored))
		seen := stored.ResourceVersion
		_ = parallel.RetryFor(ctx, leaseDuration, func() error {
			if stored, err = l.read(ctx); err == nil && stored.ResourceVersion == seen {
				return errors.New("not renewed")
			}
			return nil
		})
		if err == nil && stored.ResourceVersion != "" && stored.ResourceVersion != seen {
			return nil, locked(holderOf(stored))
		}
	}
	if err == nil {
		err = l.write(ctx, stored)
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return nil, locked("a command that started at the same moment")
	case err != nil && strings.Contains(err.Error(), "database space exceeded"):
		return nil, refusal.EtcdFull.For("", "etcd is full, and takes no write")
	case err != nil:
		return nil, err
	}
	l.renewing.Go(func() {
		// A failure is tried again: the API server may be what is being restarted.
		wait.UntilWithContext(l.Lost, func(ctx context.Context) { _ = l.Renew(ctx) }, leaseRenewal)
	})
	return l, nil
}

// Renew proves that the Lease is this command's at this moment.
func (l *Lease) Renew(ctx context.Context) error {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return cmp.Or(context.Cause(l.Lost), err)
	}
	defer l.turn.Release(1)
	if err := cmp.Or(context.Cause(l.Lost), l.conn.Connect(ctx)); err != nil {
		return err
	}
	began := time.Now()
	stored, err := l.read(ctx)
	switch {
	case err != nil:
	case stored.ResourceVersion == "":
		l.lose(refusal.LeaseLost.For("", "this command has lost the rollout lock to another, which has finished since"))
	case holderOf(stored) != l.Holder:
		l.lose(locked(holderOf(stored)))
	case !l.borrowed:
		err = l.write(ctx, stored)
	}
	if err = cmp.Or(err, context.Cause(l.Lost)); err == nil {
		l.provenAt.Store(&began)
	}
	return err
}

// Check is a Renew that costs nothing while no other command can have taken the Lease.
func (l *Lease) Check(ctx context.Context) error {
	// The monotonic clock stands still while a laptop sleeps, and the wall clock can be set back.
	if at := l.provenAt.Load(); at != nil && max(time.Since(*at), time.Since(at.Round(0))) < leaseTrust {
		return context.Cause(l.Lost)
	}
	return l.Renew(ctx)
}

// Release gives the Lease up. It also works after the command was interrupted.
func (l *Lease) Release() {
	l.lose(nil)
	l.renewing.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), wire.ProbeTimeout)
	defer cancel()
	_ = l.conn.Connect(ctx) // the API server in use may be the one that was removed
	if stored, _ := l.read(ctx); holderOf(stored) == l.Holder && !l.borrowed {
		_ = l.conn.Delete(ctx, leasePath) // otherwise it lapses
	}
}

// read returns the zero Lease if there is none.
func (l *Lease) read(ctx context.Context) (stored coordination.Lease, err error) {
	ctx, cancel := context.WithTimeout(ctx, wire.ProbeTimeout)
	defer cancel()
	if err = l.conn.Get(ctx, leasePath, &stored); apierrors.IsNotFound(err) {
		return coordination.Lease{}, nil
	}
	return stored, err
}

// write fails if another command has written since the Lease was read.
func (l *Lease) write(ctx context.Context, stored coordination.Lease) error {
	ctx, cancel := context.WithTimeout(ctx, wire.ProbeTimeout)
	defer cancel()
	stored.TypeMeta, stored.Name = meta.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}, leaseName
	stored.Spec = coordination.LeaseSpec{
		HolderIdentity: &l.Holder, LeaseDurationSeconds: new(int32(leaseDuration.Seconds())), RenewTime: new(meta.NowMicro()),
	}
	if stored.ResourceVersion == "" {
		return wire.Send(ctx, l.conn.Request(http.MethodPost, wire.LeasesPath), "application/json", stored)
	}
	return l.conn.MergePatch(ctx, leasePath, stored)
}

func holderOf(lease coordination.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return "nobody"
	}
	return wire.Printable(*lease.Spec.HolderIdentity)
}
