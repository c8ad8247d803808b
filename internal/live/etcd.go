package live

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"example.com/bootsmith/internal/topology"
)

// Etcd is the members as etcd itself lists them. It has none if no member answered.
type Etcd struct {
	Members []Member `json:"members"`
	// Quorum is how many voting members must be healthy.
	Quorum    int  `json:"quorum"`
	HasQuorum bool `json:"hasQuorum"`
	// Foreign means that the cluster is adopted, and its etcd is not asked.
	Foreign bool `json:"-"`
}

// A Member is one of etcd's.
type Member struct {
	// Name is empty for a member that was added and has not started.
	Name    string `json:"name"`
	PeerURL string `json:"peerURL"`
	Learner bool   `json:"learner"`
	// Healthy means that it votes, and answers through a quorum.
	Healthy bool   `json:"healthy"`
	Version string `json:"version,omitempty"`

	ID string `json:"-"`

	clientURL string
	leads     bool
}

// Silent says that a voting member gave no answer: it is down, or out of our reach.
func (m Member) Silent() bool { return m.Version == "" && !m.Learner }

// Member finds a member by name.
func (e Etcd) Member(name string) (Member, bool) {
	if i := slices.IndexFunc(e.Members, func(m Member) bool { return m.Name == name }); i >= 0 {
		return e.Members[i], true
	}
	return Member{}, false
}

// Voters counts the voting members, but for those named, and the healthy among them.
func (e Etcd) Voters(except ...string) (voters, healthy int) {
	for _, m := range e.Members {
		if m.Learner || slices.Contains(except, m.Name) {
			continue
		}
		if voters++; m.Healthy {
			healthy++
		}
	}
	return voters, healthy
}

// A view is what one member says, through etcd's JSON gateway.
type view struct {
	Header struct {
		MemberID string `json:"member_id"`
	}
	Members []struct {
		ID, Name             string
		PeerURLs, ClientURLs []string
		IsLearner            bool
	}
	Version, Leader string
	current         bool // whether a quorum stands behind it
}

type listRequest struct {
	Linearizable bool `json:"linearizable"`
}

func (c *Client) askEtcd(ctx context.Context, member, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := call(ctx, c.etcd, http.MethodPost, member+"/v3/"+path, "", in, out)
	return err
}

func (c *Client) views(ctx context.Context, members []string) []view {
	views := make([]view, len(members))
	var group sync.WaitGroup
	for i, member := range members {
		group.Go(func() {
			if v := &views[i]; c.askEtcd(ctx, member, "maintenance/status", struct{}{}, v) == nil {
				if v.current = c.askEtcd(ctx, member, "cluster/member/list", listRequest{true}, v) == nil; !v.current {
					_ = c.askEtcd(ctx, member, "cluster/member/list", listRequest{}, v) // a learner lists nothing
				}
			}
		})
	}
	group.Wait()
	return views
}

// bestView is a current one or, failing that, any.
func bestView(views []view) (best view) {
	for _, v := range views {
		if v.current || !best.current && len(v.Members) > len(best.Members) {
			best = v
		}
	}
	return best
}

func (c *Client) surveyEtcd(ctx context.Context) Etcd {
	var listed, others []string
	for _, node := range c.topology.EtcdMembers {
		listed = append(listed, topology.URL(node.Address, 2379))
	}
	views := c.views(ctx, listed)
	// Members may be where cluster.yaml no longer has them.
	for _, m := range bestView(views).Members {
		if len(m.ClientURLs) > 0 && !slices.Contains(listed, m.ClientURLs[0]) {
			others = append(others, m.ClientURLs[0])
		}
	}
	views = append(views, c.views(ctx, others)...)

	best := bestView(views)
	etcd, voters := Etcd{Members: []Member{}, HasQuorum: best.current}, 0
	for _, m := range best.Members {
		member := Member{Name: m.Name, PeerURL: strings.Join(m.PeerURLs, ","), Learner: m.IsLearner, ID: m.ID}
		if i := slices.IndexFunc(views, func(v view) bool { return v.Header.MemberID == m.ID }); i >= 0 && len(m.ClientURLs) > 0 {
			member.Healthy, member.Version, member.clientURL = views[i].current && !m.IsLearner, views[i].Version, m.ClientURLs[0]
			member.leads = views[i].Leader == m.ID
		}
		if etcd.Members = append(etcd.Members, member); !m.IsLearner {
			voters++
			etcd.Quorum = voters/2 + 1
		}
	}
	slices.SortFunc(etcd.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return etcd
}

// MoveLeader has another member lead if the named one does, so that its end causes no election.
func (c *Client) MoveLeader(ctx context.Context, etcd Etcd, name string) error {
	leader, _ := etcd.Member(name)
	next := slices.IndexFunc(etcd.Members, func(m Member) bool { return m.Healthy && m.Name != name })
	if !leader.leads || next < 0 {
		return nil
	}
	return c.askEtcd(ctx, leader.clientURL, "maintenance/transfer-leadership", struct {
		TargetID string `json:"targetID"`
	}{etcd.Members[next].ID}, nil)
}

// LeaveEtcd removes the member of that name, if there is one.
func (c *Client) LeaveEtcd(ctx context.Context, name string) error {
	return c.removeMembers(ctx, func(m Member) bool { return m.Name == name })
}

// DropAbandonedLearners removes learners that never started and that no node
// will come for. etcd takes one learner at a time, so each blocks all joins.
func (c *Client) DropAbandonedLearners(ctx context.Context) error {
	var expected []string
	for _, node := range c.topology.EtcdMembers {
		expected = append(expected, topology.URL(node.Address, 2380))
	}
	return c.removeMembers(ctx, func(m Member) bool { return m.Learner && m.Name == "" && !slices.Contains(expected, m.PeerURL) })
}

// removeMembers retries, as etcd refuses changes for a few seconds after any.
func (c *Client) removeMembers(ctx context.Context, unwanted func(Member) bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return retry(ctx, func() error {
		etcd := c.surveyEtcd(ctx)
		going := slices.IndexFunc(etcd.Members, unwanted)
		staying := slices.IndexFunc(etcd.Members, func(m Member) bool { return m.Healthy && !unwanted(m) })
		switch {
		case staying < 0:
			return errors.New("no other etcd member answers through a quorum")
		case going < 0:
			return nil
		}
		request := struct{ ID string }{etcd.Members[going].ID}
		if err := c.askEtcd(ctx, etcd.Members[staying].clientURL, "cluster/member/remove", request, nil); err != nil {
			return fmt.Errorf("etcd does not remove %s: %w", etcd.Members[going].PeerURL, err)
		}
		return errors.New("etcd has yet to confirm a removal")
	})
}
