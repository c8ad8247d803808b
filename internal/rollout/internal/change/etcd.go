package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
)

// MoveLeader transfers leadership to another member if the named member is the leader, so that stopping it causes no election.
func (c *Cluster) MoveLeader(ctx context.Context, etcd live.Etcd, name string) error {
	leader, _ := etcd.Member(name)
	next := slices.IndexFunc(etcd.Members, func(m live.Member) bool { return m.Healthy && m.Name != name })
	if !leader.Leads || next < 0 {
		return nil
	}
	return c.conn.ChangeEtcd(ctx, leader.ClientURL, "maintenance/transfer-leadership", struct {
		TargetID string `json:"targetID"`
	}{etcd.Members[next].ID})
}

// RemoveEtcdMember removes a node's etcd member, if it has one, even if that member never started.
func (c *Cluster) RemoveEtcdMember(ctx context.Context, name string) error {
	return c.removeMembers(ctx, func(m live.Member) bool { return m.BelongsTo(name) })
}

// DropAbandonedLearners removes learners that never started and that match no node in
// cluster.yaml. etcd allows one learner at a time, so such a learner blocks every join.
func (c *Cluster) DropAbandonedLearners(ctx context.Context) error {
	return c.removeMembers(ctx, func(m live.Member) bool { return m.Learner && m.Node == "" })
}

// removeMembers removes the unwanted members. It retries, because etcd
// refuses a membership change for a few seconds after the last one.
func (c *Cluster) removeMembers(ctx context.Context, unwanted func(live.Member) bool) error {
	ctx, cancel := context.WithTimeout(ctx, wire.RequestTimeout)
	defer cancel()
	return parallel.Retry(ctx, time.Second, func() error {
		etcd := c.live.SurveyEtcd(ctx)
		going := slices.IndexFunc(etcd.Members, unwanted)
		staying := slices.IndexFunc(etcd.Members, func(m live.Member) bool { return m.Healthy && !unwanted(m) })
		switch {
		case staying < 0:
			return errors.New("no other etcd member is healthy and has a quorum")
		case going < 0:
			return nil
		}
		request := struct{ ID string }{etcd.Members[going].ID}
		if err := c.conn.ChangeEtcd(ctx, etcd.Members[staying].ClientURL, "cluster/member/remove", request); err != nil {
			return fmt.Errorf("cannot remove the etcd member %s: %w", etcd.Members[going].PeerURL, err)
		}
		return errors.New("etcd has not confirmed the member's removal yet")
	})
}

// CompactEtcd has etcd forget the history before a member's revision.
func (c *Cluster) CompactEtcd(ctx context.Context, member live.Member) error {
	err := c.conn.MaintainEtcd(ctx, member.ClientURL, "kv/compaction", struct {
		Revision int64 `json:"revision,string"`
		Physical bool  `json:"physical"`
	}{member.Revision, true})
	if err != nil && strings.Contains(err.Error(), "has been compacted") {
		return nil
	}
	return err
}

func (c *Cluster) Defragment(ctx context.Context, member live.Member) error {
	return c.conn.MaintainEtcd(ctx, member.ClientURL, "maintenance/defragment", struct{}{})
}

// ClearNoSpaceAlarms also clears the alarm of a member that has since been removed.
func (c *Cluster) ClearNoSpaceAlarms(ctx context.Context, etcd live.Etcd) error {
	type alarm struct {
		Action   string `json:"action"`
		MemberID string `json:"memberID,omitempty"`
		Alarm    string `json:"alarm,omitempty"`
	}
	healthy := slices.IndexFunc(etcd.Members, func(m live.Member) bool { return m.Healthy })
	if healthy < 0 {
		return errors.New("etcd has no quorum")
	}
	url := etcd.Members[healthy].ClientURL
	var raised struct{ Alarms []alarm }
	err := c.conn.AskEtcd(ctx, url, "maintenance/alarm", alarm{Action: "GET"}, &raised)
	for _, one := range raised.Alarms {
		if one.Action = "DEACTIVATE"; err == nil && one.Alarm == live.NoSpace {
			err = c.conn.ChangeEtcd(ctx, url, "maintenance/alarm", one)
		}
	}
	return err
}
