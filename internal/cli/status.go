package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/ops"
)

func (a *app) waitCommand() *cobra.Command {
	var timeout time.Duration
	var catchUp bool
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Show the nodes' progress until all are Ready",
		Long: "Show each node's progress until all are Ready. This also works while the API server is down.\n" +
			"Once the API server answers, set the node labels that a kubelet is not allowed\n" +
			"to set, and revoke the configs that were replaced with --offline.",
		Example: "  bootsmith wait --timeout 5m",
		Args:    cobra.NoArgs,
		RunE: runE(func(ctx context.Context, _ []string) error {
			c, err := ops.Wait(ctx, a.folder, timeout, catchUp)
			if err == nil && c.UserData.UploadTo != "" {
				a.upload = uploadOnSuccess
			}
			if err == nil {
				a.stdout.printf("%s is up: %s Ready.\n", c.Name, words.Plural(len(c.Nodes), "node"))
			}
			return err
		}),
	}
	a.serverFlag(cmd)
	a.outFlag(cmd)
	cmd.Flags().BoolVar(&catchUp, "catch-up", false, "the newest state is lost: record in this one the configs that the cluster has revoked")
	cmd.Flags().DurationVar(&timeout, "timeout", 20*time.Minute, "how long to wait before giving up and listing the nodes that are not Ready")
	return cmd
}

func (a *app) kubeconfigCommand() *cobra.Command {
	var options ops.KubeconfigOptions
	cmd := &cobra.Command{
		Use: "kubeconfig", Short: "Print a short-lived kubeconfig, for an admin or a named user", Args: cobra.NoArgs,
		Example: "  " + saveKubeconfig(runtime.GOOS, "bootsmith kubeconfig") + "\n  bootsmith kubeconfig --user alice --group developers",
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case options.Lifetime < time.Minute:
				return errors.New("--ttl must be 1m or more")
			case !cmd.Flags().Changed("user") && len(options.Groups) > 0:
				return errors.New("--group needs --user")
			case cmd.Flags().Changed("user") && slices.ContainsFunc(append([]string{options.User}, options.Groups...), isUnusableName):
				return errors.New("--user and --group each take 1 to 64 printable characters, with no space at either end")
			}
			return nil
		},
		RunE: runE(func(context.Context, []string) error {
			text, err := ops.Kubeconfig(a.folder, options)
			a.stdout.printf("%s", text)
			return err
		}),
	}
	a.serverFlag(cmd)
	cmd.Flags().DurationVar(&options.Lifetime, "ttl", 12*time.Hour, "how long the kubeconfig works; it cannot be revoked sooner")
	cmd.Flags().StringVar(&options.User, "user", "", "the `NAME` that RBAC and the audit log see; that user gets only the rights that you bind to it or its groups")
	cmd.Flags().StringArrayVar(&options.Groups, "group", nil, "a `GROUP` of the user; may be repeated. kubeadm:cluster-admins gives an admin's rights")
	return cmd
}

// X.509 limits a subject's names to 64 characters.
func isUnusableName(name string) bool {
	return name == "" || utf8.RuneCountInString(name) > 64 || name != strings.TrimSpace(name) || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl)
}

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "status", Short: "Show the live cluster's nodes, add-ons, Helm releases, etcd members and quorum", Args: cobra.NoArgs,
		Long: "Show the live cluster, and change nothing. If no API server is ready, show\n" +
			"what etcd and the nodes' status ports report, and exit 1.",
		Example: "  bootsmith status\n  bootsmith status --json --server 203.0.113.9",
		RunE: runE(func(ctx context.Context, _ []string) error {
			survey, err := ops.Status(ctx, a.folder)
			if err != nil {
				return err
			}
			if asJSON {
				a.stdout.json(survey)
			} else {
				a.printSurvey(survey)
			}
			if !survey.API.Ready {
				return errors.New("no API server is ready: " + survey.API.Error)
			}
			return nil
		}),
	}
	a.serverFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print {api, nodes, etcd, backups, addons, releases, lastApply, rotation}")
	return cmd
}

func (a *app) printSurvey(s live.Survey) {
	rows := [][]string{{"NODE", "ADDRESS", "ROLES", "VERSION", "CONFIG", "STATE"}}
	for _, node := range s.Nodes {
		roles := joinRoles(node.Roles)
		if !node.Listed && node.Pool != "" {
			roles += " (pool " + node.Pool + ")"
		} else if !node.Listed {
			roles = "(not in " + a.folder.File + ")"
		}
		state := cmp.Or(node.Reason, "Ready")
		if node.Unfinished != "" {
			state += "; " + node.Unfinished
		} else if node.Cordoned {
			state += "; cordoned"
		}
		rows = append(rows, []string{node.Name, node.Address, roles, cmp.Or(node.Version, "-"), cmp.Or(node.Config, "-"), state})
	}
	a.printRotation(s.Rotation)
	a.stdout.table(rows)
	a.printSystems(s.Nodes)
	a.printClusterWide(s.ClusterWide)
	if s.Etcd.Foreign {
		return
	}
	if len(s.Etcd.Members) > 0 {
		a.stdout.printf("\n")
		a.stdout.table(memberRows(s.Etcd))
	}
	a.printBackups(s)
	a.stdout.printf("\n%s\n", etcdVerdict(s))
}

func (a *app) printClusterWide(state live.ClusterWide) {
	addons := [][]string{{"ADD-ON", "READY", "STATE"}}
	for _, addon := range state.Addons {
		addons = append(addons, []string{addon.Name, fmt.Sprintf("%d/%d", addon.Ready, addon.Wanted), cmp.Or(addon.Reason, "healthy")})
	}
	releases := [][]string{{"HELM RELEASE", "CHART", "REVISION", "STATE"}}
	for _, r := range state.Releases {
		releases = append(releases, []string{r.Namespace + "/" + r.Name, cmp.Or(r.Chart, "-"), strconv.Itoa(r.Revision), r.Status})
	}
	for _, rows := range [][][]string{addons, releases} {
		if len(rows) > 1 {
			a.stdout.printf("\n")
			a.stdout.table(rows)
		}
	}
	if last := state.LastApply; last != nil && last.Finished {
		a.stdout.printf("\nThe last apply was by %s.\n", last)
	} else if last != nil {
		a.stdout.printf("\nThe last apply, by %s, has not finished. `%s` shows what is left.\n", last, a.command("apply --dry-run"))
	}
}

func memberRows(etcd live.Etcd) [][]string {
	rows := [][]string{{"ETCD MEMBER", "PEER URL", "VERSION", "STATE", "DATABASE"}}
	for _, member := range etcd.Members {
		size := "-"
		if member.DBSize > 0 {
			size = fmt.Sprintf("%s of %s, %s in use", words.Bytes(member.DBSize), words.Bytes(member.Quota), words.Bytes(member.DBSizeInUse))
		}
		state := "up, without a quorum"
		switch {
		case member.Healthy && len(etcd.Alarms) > 0:
			state = "alarm: " + strings.Join(etcd.Alarms, ", ")
		case member.Healthy:
			state = "healthy"
		case member.Learner:
			state = "learner"
		case member.Silent():
			state = "no answer"
		}
		rows = append(rows, []string{cmp.Or(member.Name, "(not started)"), member.PeerURL, cmp.Or(member.Version, "-"), state, size})
	}
	return rows
}

func (a *app) printBackups(s live.Survey) {
	age := func(taken time.Time) string {
		if taken.IsZero() {
			return "-"
		}
		return words.Age(time.Since(taken)) + " ago"
	}
	rows := [][]string{{"BACKUPS OF", "ON THE NODE", "IN THE BUCKET", "STATE"}}
	for _, report := range s.Backups {
		rows = append(rows, []string{report.Node, age(report.Saved), age(report.Uploaded), cmp.Or(report.Error, "working")})
	}
	if len(rows) > 1 {
		a.stdout.printf("\n")
		a.stdout.table(rows)
	} else if s.Etcd.HasQuorum {
		a.stdout.printf("\nNo node has reported a backup. The first comes minutes after a node's boot, or after the `apply` that brings it.\n")
	}
}

// etcdVerdict returns the last line of `status`. The runbook in docs/dead-node.md branches on that line.
func etcdVerdict(s live.Survey) string {
	voters, healthy := s.Etcd.Voters()
	count := fmt.Sprintf("%d of %d voting members are healthy, and it needs %d.", healthy, voters, s.Etcd.Quorum)
	switch {
	case s.Etcd.HasQuorum:
		return "etcd has a quorum: " + count
	case len(s.Etcd.OtherCA) > 0:
		return "etcd has another CA than this state, on " + words.Some(s.Etcd.OtherCA) + ". Finish the restore, or use the state that belongs to the running cluster."
	case s.API.Ready:
		// A firewall that blocks etcd must not look like a lost quorum, or the operator might restore a healthy cluster.
		return "etcd is out of reach, but it works, as the API is ready. Give --server, or open TCP 2379 to this machine."
	case len(s.Etcd.Members) == 0:
		return "No etcd member answers."
	}
	return "etcd has NO quorum: " + count
}
