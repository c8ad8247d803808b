package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/snapshot"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/refusal"
	"example.com/bootsmith/internal/rollout"
)

type BackupOptions struct {
	// To is a new file, an existing directory or an s3 URL. The default is the directory backups, next to cluster.yaml.
	To string
	// Stream, if it is not nil, gets the backup instead.
	Stream io.Writer
	// From names a node whose own newest snapshot is fetched, or its newest from Before, if that is not zero.
	From   string
	Before time.Time
	// Force backs up one member's data even though etcd has no quorum.
	Force bool
	// Keep, unless it is 0, is how many of the cluster's backups stay in the directory, this one included.
	Keep int
}

type BackedUp struct {
	Path, Member string
	Summary      snapshot.Summary
	// Recipients is the number of keys that can decrypt the backup, or 0 if it is not encrypted.
	Recipients int
}

// Backup saves an etcd snapshot and checks its integrity. It accepts a stale state, because it hands out no config.
func Backup(ctx context.Context, f *project.Folder, options BackupOptions) (BackedUp, error) {
	p, err := f.Open(project.Access{Exclusive: true, State: true})
	if err != nil {
		return BackedUp{}, err
	}
	defer p.Close()
	p.AllowExpired(lifecycle.ClusterCA)
	client, err := p.Connect()
	if err := cmp.Or(err, p.OpenOutput()); err != nil {
		return BackedUp{}, err
	}
	return backup(ctx, p, client, options)
}

func backup(ctx context.Context, p *project.Project, client *live.Client, options BackupOptions) (BackedUp, error) {
	if p.Record().Adopted() {
		return BackedUp{}, refusal.AdoptedCluster.For("", "this cluster was adopted, so bootsmith has no key for its etcd")
	}
	recipients := p.Cluster.Secrets.Recipients
	if len(recipients) > 0 {
		if err := agefile.CheckOwnKey(recipients); err != nil {
			return BackedUp{}, refusal.LockedOut.For("", "the backup would be encrypted to secrets.recipients, and you could not open it: %v", err)
		}
	}
	target, err := openTarget(p, options)
	if err != nil {
		return BackedUp{}, err
	}
	checked := checkedSnapshot{scratch: p.Out.Begin(), taken: time.Now().Truncate(time.Second)}
	defer checked.scratch.Discard()
	result, from := BackedUp{Recipients: len(recipients)}, live.Member{Name: options.From, Healthy: true}
	checked.plain, result.Summary, err = p.StageSnapshot(ctx, checked.scratch, "the snapshot", func(file io.Writer) (err error) {
		if options.From == "" {
			from, err = client.Snapshot(ctx, file, options.Force)
		} else {
			checked.taken, err = fetchSnapshot(ctx, p, client, options, file)
		}
		return err
	})
	result.Member, checked.clusterUID = from.Name, result.Summary.ClusterUID
	if err := cmp.Or(err, rollout.CheckClusterUID(p.Record(), checked.clusterUID)); err != nil {
		return BackedUp{}, err
	}
	if !from.Healthy {
		p.Warn("--force overrides: etcd has no quorum, so the data of %s may be out of date.", from.Name)
	}
	if result.Path, err = target.save(ctx, checked); err != nil || options.Keep == 0 {
		return result, err
	}
	if !from.Healthy {
		p.Warn("no older backup was deleted, as one may hold newer data than this one.")
		return result, nil
	}
	checked.scratch.Discard()
	prune, err := target.prune(ctx, checked, options.Keep-1)
	if err != nil {
		return result, err
	}
	return result, rollout.Run(ctx, p, rollout.Options{}, prune)
}

func fetchSnapshot(ctx context.Context, p *project.Project, client *live.Client, options BackupOptions, to io.Writer) (time.Time, error) {
	picked, err := p.PickRendered(options.From)
	if err != nil {
		return time.Time{}, err
	}
	survey := client.Survey(ctx)
	node, _ := survey.Node(picked[0].Name)
	switch {
	case !survey.API.Ready:
		return time.Time{}, refusal.NoAPIServer(survey.API.Error)
	case !node.Registered():
		return time.Time{}, fmt.Errorf("%s has no Node through which to reach it\n  Name a control plane: each one saves snapshots", node.Name)
	}
	// The node's clock may be ahead of this one.
	return client.SavedSnapshot(ctx, node, cmp.Or(options.Before, p.Now.Add(time.Hour)), to)
}

// backupFirst precedes a change that may be hard to undo.
func backupFirst(ctx context.Context, p *project.Project, client *live.Client) error {
	saved, err := backup(ctx, p, client, BackupOptions{})
	// One from this very second is as good.
	if errors.Is(err, errBackupExists) {
		return nil
	} else if err != nil {
		return fmt.Errorf("taking a backup first: %w", err)
	}
	p.Changed("Saved a backup in %s", saved.Path)
	return nil
}
