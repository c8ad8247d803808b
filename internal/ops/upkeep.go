package ops

import (
	"context"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/project"
)

// nearlyFull is the share of its quota from which a database is worth a warning.
const nearlyFull = 0.8

func warnOfEtcdSpace(p *project.Project, etcd live.Etcd) {
	for _, alarm := range etcd.Alarms {
		if alarm == live.NoSpace {
			p.Warn("etcd is full, and takes no write.\n  Run `bootsmith etcd defrag`.")
		} else {
			p.Warn("etcd has the alarm %s, and may refuse requests.\n  Restore a backup, or see etcd's own documentation.", alarm)
		}
	}
	for _, member := range etcd.Members {
		limit := nearlyFull * float64(member.Quota)
		if etcd.IsFull() || member.Quota == 0 || float64(member.DBSize) < limit {
			continue
		}
		advice := "Run `bootsmith etcd defrag`."
		if float64(member.DBSizeInUse) >= limit {
			advice = "Delete objects, or raise quota-backend-bytes in etcd.extraArgs and run `bootsmith apply`."
		}
		p.Warn("the database of %s has %s, and etcd stops taking writes at %s.\n  %s",
			member.Name, words.Bytes(member.DBSize), words.Bytes(member.Quota), advice)
	}
}

// addBackups adds the listed nodes' reports to a survey, and warns of each failure and of a backup that is overdue.
func addBackups(ctx context.Context, p *project.Project, client *live.Client, survey *live.Survey) {
	reports, err := client.BackupReports(ctx, survey.Etcd)
	if err != nil {
		p.Warn("cannot read what the nodes report of their backups: %v", err)
		return
	}
	var saved, uploaded time.Time
	for _, report := range reports {
		isItsNode := func(n cluster.Node) bool { return n.Name == report.Node && nodespec.SavesSnapshots(p.Cluster, n) }
		if !slices.ContainsFunc(p.Cluster.Nodes, isItsNode) {
			continue
		}
		if report.Error = p.Masked(report.Error); report.Error != "" {
			p.Warn("the backup on %s has failed: %s.", report.Node, strings.TrimSuffix(report.Error, "."))
		}
		survey.Backups = append(survey.Backups, report)
		saved, uploaded = later(saved, report.Saved), later(uploaded, report.Uploaded)
	}
	overdue := p.Now.Add(-2 * p.Cluster.Backup.Every)
	switch {
	case saved.IsZero():
	case saved.Before(overdue):
		p.Warn("the newest snapshot on a node is %s old, and one is due every %s.", words.Age(p.Now.Sub(saved)), words.Age(p.Cluster.Backup.Every))
	case p.Cluster.Backup.To != "" && uploaded.IsZero():
		p.Warn("no control plane has seen a backup of this cluster in %s yet. If backup.to is new, run `bootsmith apply`.", p.Cluster.Backup.To)
	case p.Cluster.Backup.To != "" && uploaded.Before(overdue):
		p.Warn("the newest backup in %s is %s old, and one is due every %s.", p.Cluster.Backup.To, words.Age(p.Now.Sub(uploaded)), words.Age(p.Cluster.Backup.Every))
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
