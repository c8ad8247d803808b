package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/live"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "status", Short: "Show the live cluster's nodes, versions, etcd members and quorum", Args: cobra.NoArgs,
		Long: "Show the live cluster, and change nothing. If the API does not answer, show what else does, and exit 1.",
		RunE: work(func(cmd *cobra.Command, _ []string) error { return a.status(cmd.Context(), asJSON) }),
	}
	a.serverFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print {api, nodes, etcd}")
	return cmd
}

func (a *app) status(ctx context.Context, asJSON bool) error {
	c, err := a.load()
	if err != nil {
		return err
	}
	_, client, err := a.connect(c, 0)
	if err != nil {
		return err
	}
	survey := client.Survey(ctx)
	if asJSON {
		a.stdout.json(survey)
	} else {
		a.printSurvey(survey)
	}
	if !survey.API.Ready {
		return errors.New("no API server is ready: " + survey.API.Error)
	}
	return nil
}

func (a *app) printSurvey(s live.Survey) {
	rows := [][]string{{"NODE", "ADDRESS", "ROLES", "VERSION", "STATE"}}
	for _, node := range s.Nodes {
		roles := joinRoles(node.Roles)
		if !node.Listed && node.Pool != "" {
			roles += " (pool " + node.Pool + ")"
		} else if !node.Listed {
			roles = "(not in " + a.file + ")"
		}
		rows = append(rows, []string{node.Name, node.Address, roles, cmp.Or(node.Version, "-"), cmp.Or(node.Reason, "Ready")})
	}
	a.stdout.table(rows)
	if s.Etcd.Foreign {
		return
	}
	if len(s.Etcd.Members) > 0 {
		a.stdout.printf("\n")
		a.stdout.table(memberRows(s.Etcd.Members))
	}
	a.stdout.printf("\n%s\n", etcdVerdict(s))
}

func memberRows(members []live.Member) [][]string {
	rows := [][]string{{"ETCD MEMBER", "PEER URL", "VERSION", "STATE"}}
	for _, member := range members {
		state := "up, without a quorum"
		switch {
		case member.Healthy:
			state = "healthy"
		case member.Learner:
			state = "learner"
		case member.Silent():
			state = "no answer"
		}
		rows = append(rows, []string{cmp.Or(member.Name, "(not started)"), member.PeerURL, cmp.Or(member.Version, "-"), state})
	}
	return rows
}

// etcdVerdict is the line on which the runbook branches.
func etcdVerdict(s live.Survey) string {
	voters, healthy := s.Etcd.Voters()
	count := fmt.Sprintf("%d of %d voting members are healthy, and it needs %d.", healthy, voters, s.Etcd.Quorum)
	switch {
	case s.Etcd.HasQuorum:
		return "etcd has a quorum: " + count
	case s.API.Ready:
		// A firewall must not send anyone to force a new cluster.
		return "etcd is out of reach, but it works, as the API is ready. Give --server, or open TCP 2379 to this machine."
	case len(s.Etcd.Members) == 0:
		return "No etcd member answers."
	}
	return "etcd has NO quorum: " + count
}
