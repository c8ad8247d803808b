package live

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/topology"
)

// Etcd describes the etcd cluster as its own members report it. Members is empty if no member answered.
type Etcd struct {
	Members []Member `json:"members"`
	// Quorum is how many voting members must be healthy.
	Quorum    int  `json:"quorum"`
	HasQuorum bool `json:"hasQuorum"`
	// Alarms has the kinds of alarm that a member has raised, such as NoSpace.
	Alarms []string `json:"alarms,omitempty"`
	// Foreign means that the cluster is adopted, so its etcd is not queried.
	Foreign bool `json:"-"`
	// Answering names the nodes of cluster.yaml whose member answered, even if it could list no members.
	Answering []string `json:"-"`
	// OtherCA names the nodes whose member serves a certificate from another etcd CA, such as the CA from before a restore.
	OtherCA []string `json:"-"`
	// Alone names the nodes whose member is the only one of another etcd cluster than the one in Members.
	Alone []string `json:"-"`
	// Unreachable holds "ADDRESS: reason" for each of the other nodes.
	Unreachable []string `json:"-"`
}

type Member struct {
	// Name is empty for a member that was added and has not started.
	Name    string `json:"name"`
	PeerURL string `json:"peerURL"`
	Learner bool   `json:"learner"`
	// Healthy means that the member votes, and can serve a linearizable request.
	Healthy bool   `json:"healthy"`
	Version string `json:"version,omitempty"`
	// DBSize counts against Quota. What it has over DBSizeInUse, a defragmentation gives back. All are in bytes.
	DBSize      int64 `json:"dbSize,omitempty"`
	DBSizeInUse int64 `json:"dbSizeInUse,omitempty"`
	Quota       int64 `json:"quota,omitempty"`

	ID string `json:"-"`
	// Node is Name or, for a member that has not started, the node of cluster.yaml that has its peer URL.
	Node string `json:"-"`

	// ClientURL is set if the member answered.
	ClientURL string `json:"-"`
	Leads     bool   `json:"-"`
	Revision  int64  `json:"-"`
}

// NoSpace is the alarm of an etcd that has reached its quota. Until it is cleared, etcd only reads and deletes.
const NoSpace = "NOSPACE"

func (e Etcd) IsFull() bool { return slices.Contains(e.Alarms, NoSpace) }

// HasOtherCA reports whether the only members that answer are from before, or after, a restore that the state does not show.
func (e Etcd) HasOtherCA() bool { return len(e.OtherCA) > 0 && len(e.Answering) == 0 }

// Silent reports whether a voting member gave no answer, because it is down or unreachable from here.
func (m Member) Silent() bool { return m.Version == "" && !m.Learner }

func (m Member) BelongsTo(node string) bool { return cmp.Or(m.Name, m.Node) == node }

func (e Etcd) Member(name string) (Member, bool) {
	if i := slices.IndexFunc(e.Members, func(m Member) bool { return m.BelongsTo(name) }); i >= 0 {
		return e.Members[i], true
	}
	return Member{}, false
}

// Voters counts the voting members, leaving out the named nodes, and how many of them are healthy.
func (e Etcd) Voters(except ...string) (voters, healthy int) {
	for _, m := range e.Members {
		if m.Learner || slices.ContainsFunc(except, m.BelongsTo) {
			continue
		}
		if voters++; m.Healthy {
			healthy++
		}
	}
	return voters, healthy
}

// Reach says why no quorum was seen.
func (e Etcd) Reach() string {
	var parts []string
	if len(e.Unreachable) > 0 {
		parts = append(parts, "could not reach etcd at "+strings.Join(e.Unreachable, "; "))
	}
	if len(e.Answering) > 0 {
		parts = append(parts, "etcd answers without a quorum on "+words.Some(e.Answering))
	}
	if len(e.OtherCA) > 0 {
		parts = append(parts, "etcd has another CA than the state's on "+words.Some(e.OtherCA))
	}
	return strings.Join(parts, ", and ")
}

// A memberView is the status and member list that one member reports through etcd's JSON gateway.
type memberView struct {
	Header struct {
		MemberID string `json:"member_id"`
		Revision int64  `json:"revision,string"`
	}
	Members []struct {
		ID, Name             string
		PeerURLs, ClientURLs []string
		IsLearner            bool
	}
	Version, Leader string
	DBSize          int64 `json:"dbSize,string"`
	DBSizeInUse     int64 `json:"dbSizeInUse,string"`
	DBSizeQuota     int64 `json:"dbSizeQuota,string"` // not before etcd 3.6
	Errors          []string
	current         bool // whether the member list came from a linearizable read
	err             error
}

var alarmKind = regexp.MustCompile(`alarm: ?([A-Z]+)`)

func (v memberView) alarms() (kinds []string) {
	for _, match := range alarmKind.FindAllStringSubmatch(strings.Join(v.Errors, " "), -1) {
		kinds = append(kinds, match[1])
	}
	return topology.Distinct(kinds)
}

type listRequest struct {
	Linearizable bool `json:"linearizable"`
}

func (c *Client) views(ctx context.Context, members []string) []memberView {
	views := make([]memberView, len(members))
	var group sync.WaitGroup
	for i, member := range members {
		group.Go(func() {
			v := &views[i]
			if v.err = c.conn.AskEtcd(ctx, member, "maintenance/status", struct{}{}, v); v.err == nil {
				if v.current = c.conn.AskEtcd(ctx, member, "cluster/member/list", listRequest{true}, v) == nil; !v.current {
					_ = c.conn.AskEtcd(ctx, member, "cluster/member/list", listRequest{}, v) // a learner lists nothing
				}
			}
		})
	}
	group.Wait()
	return views
}

// bestView returns a view that a quorum confirmed or, failing that, the view with the most members.
func bestView(views []memberView) (best memberView) {
	for _, v := range views {
		if v.current || !best.current && len(v.Members) > len(best.Members) {
			best = v
		}
	}
	return best
}

// SurveyEtcd asks every member for its view.
func (c *Client) SurveyEtcd(ctx context.Context) Etcd {
	var listed, others []string
	nodeAt := map[string]string{} // by peer URL
	for _, node := range c.topology.EtcdMembers {
		listed, nodeAt[topology.URL(node.Address, 2380)] = append(listed, topology.URL(node.Address, 2379)), node.Name
	}
	views := c.views(ctx, listed)
	// etcd may have members at addresses that cluster.yaml no longer lists.
	for _, m := range bestView(views).Members {
		if len(m.ClientURLs) > 0 && !slices.Contains(listed, m.ClientURLs[0]) {
			others = append(others, m.ClientURLs[0])
		}
	}
	views = append(views, c.views(ctx, others)...)

	best := bestView(views)
	etcd, voters := Etcd{Members: []Member{}, HasQuorum: best.current, Alarms: best.alarms()}, 0
	for _, m := range best.Members {
		member := Member{Name: m.Name, PeerURL: strings.Join(m.PeerURLs, ","), Learner: m.IsLearner, ID: m.ID}
		member.Node = cmp.Or(m.Name, nodeAt[member.PeerURL])
		if i := slices.IndexFunc(views, func(v memberView) bool { return v.Header.MemberID == m.ID }); i >= 0 && len(m.ClientURLs) > 0 {
			member.Healthy, member.Version, member.ClientURL = views[i].current && !m.IsLearner, views[i].Version, m.ClientURLs[0]
			member.Leads, member.Revision = views[i].Leader == m.ID, views[i].Header.Revision
			member.DBSize, member.DBSizeInUse = views[i].DBSize, views[i].DBSizeInUse
			member.Quota = cmp.Or(max(views[i].DBSizeQuota, 0), kube.EtcdQuota(c.topology.Etcd.ExtraArgs))
		}
		if etcd.Members = append(etcd.Members, member); !m.IsLearner {
			voters++
			etcd.Quorum = voters/2 + 1
		}
	}
	for i, node := range c.topology.EtcdMembers {
		etcd.noteReach(node, views[i].err)
		isListed := func(m Member) bool { return m.ID == views[i].Header.MemberID }
		if views[i].current && len(views[i].Members) == 1 && !slices.ContainsFunc(etcd.Members, isListed) {
			etcd.Alone = append(etcd.Alone, node.Name)
		}
	}
	slices.SortFunc(etcd.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return etcd
}

func (e *Etcd) noteReach(node cluster.Node, err error) {
	_, refused := errors.AsType[*wire.EtcdRefusal](err)
	_, otherCA := errors.AsType[x509.UnknownAuthorityError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case otherCA:
		e.OtherCA = append(e.OtherCA, node.Name)
	case err == nil, refused, badCertificate:
		e.Answering = append(e.Answering, node.Name)
	default:
		e.Unreachable = append(e.Unreachable, net.JoinHostPort(node.Address, "2379")+": "+wire.ShortReason(err))
	}
}
