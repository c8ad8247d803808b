package project

import (
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
)

// AllowExpired lets the command connect although these CAs have expired. Whatever trusts one then refuses the command,
// and the rest of the cluster answers.
func (p *Project) AllowExpired(cas ...string) { p.mayHaveExpired = cas }

// issueTime returns the time as of which the command's certificates are issued.
func (p *Project) issueTime() time.Time {
	at := p.Now
	if len(p.mayHaveExpired) == 0 {
		return at
	}
	for _, name := range p.Record().ExpiredCAs(p.Now) {
		switch last := p.Record().CAExpiry(name).Add(-time.Second); {
		case name == lifecycle.FrontProxyCA: // no connection uses it
		case !slices.Contains(p.mayHaveExpired, name):
			return p.Now // at which issuing fails, and names the way back
		case last.Before(at):
			at = last
		}
	}
	return at
}

// LastingClusterCA returns the PEM certificate of the cluster CA, or "" if that has expired, and a restore replaces it.
func (p *Project) LastingClusterCA() string {
	if p.Record().CheckCAs(p.Now, lifecycle.ClusterCA) != nil {
		return ""
	}
	return p.Record().Keyring().ClusterCAs()[0]
}

// checkBootable refuses to hand out a control plane's config that has an expired CA. The state refuses the other two.
func (p *Project) checkBootable(nodes []cluster.Node, needsUserData func(cluster.Node) bool) error {
	if !slices.ContainsFunc(nodes, func(n cluster.Node) bool { return n.Has(cluster.RoleControlPlane) && needsUserData(n) }) {
		return nil
	}
	return p.Record().CheckCAs(p.Now, lifecycle.FrontProxyCA)
}
