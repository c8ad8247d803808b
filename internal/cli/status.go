package cli

import (
	"cmp"
	"context"
	"errors"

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
	if len(s.Etcd.Members) == 0 {
		a.stdout.printf("\nNo etcd member answers.\n")
		return
	}
	rows = [][]string{{"ETCD MEMBER", "PEER URL", "VERSION", "STATE"}}
	for _, member := range s.Etcd.Members {
		state := "down"
		switch {
		case member.Healthy:
			state = "healthy"
		case member.Learner:
			state = "learner"
		case member.Version != "":
			state = "up, without a quorum"
		}
		rows = append(rows, []string{cmp.Or(member.Name, "(not started)"), member.PeerURL, cmp.Or(member.Version, "-"), state})
	}
	a.stdout.printf("\n")
	a.stdout.table(rows)
	voters, healthy := s.Etcd.Voters()
	a.stdout.printf("\n%s: %d of %d voting members are healthy, and it needs %d.\n",
		map[bool]string{true: "etcd has a quorum", false: "etcd has NO quorum"}[s.Etcd.HasQuorum], healthy, voters, s.Etcd.Quorum)
}
