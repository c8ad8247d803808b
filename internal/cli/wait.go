package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/live"
)

const pollInterval = 2 * time.Second

func (a *app) waitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Follow the nodes until all are Ready",
		Long: "Show each node's progress, also while the API is down, until all are Ready.\n" +
			"Once the API answers, set the labels that kubelets may not, and revoke the configs that were replaced offline.",
		Args: cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error { return a.wait(cmd.Context(), timeout) }),
	}
	a.serverFlag(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 20*time.Minute, "when to give up, and name the nodes that are stuck")
	return cmd
}

func (a *app) wait(ctx context.Context, timeout time.Duration) error {
	c, err := a.load()
	if err != nil {
		return err
	}
	state, client, err := a.connect(c, timeout)
	if err != nil {
		return err
	}
	told, start := map[string]string{}, time.Now()
	tell := func(subject, text string) {
		if told[subject] != text {
			told[subject] = text
			a.stderr.printf("%6s  %s: %s\n", time.Since(start).Round(time.Second), subject, text)
		}
	}
	for {
		survey := client.Survey(ctx)
		var stuck []string
		if err := a.tend(ctx, c, state, client, survey); err != nil {
			stuck = append(stuck, err.Error())
		}
		tell("the API", map[bool]string{true: "ready", false: "not ready"}[survey.API.Ready])
		for _, node := range survey.Nodes[:len(c.Nodes)] {
			if tell(node.Name, cmp.Or(node.Reason, "Ready")); !node.Ready {
				stuck = append(stuck, node.Name+": "+node.Reason)
			}
		}
		if len(stuck) == 0 {
			a.stdout.printf("%s is up: %s Ready.\n", c.Name, plural(len(c.Nodes), "node"))
			return nil
		}
		if time.Since(start) >= timeout {
			return a.gaveUp(state, timeout, stuck)
		}
		time.Sleep(pollInterval)
	}
}

// tend does what had to wait for the API.
func (a *app) tend(ctx context.Context, c *cluster.Cluster, state *keyring.State, client *live.Client, survey live.Survey) error {
	oldest, newest := survey.ControlPlaneVersions()
	wasOldest, wasNewest := state.Versions()
	if !state.Running() && (survey.API.Ready || survey.Etcd.HasQuorum) || oldest != "" && (oldest != wasOldest || newest != wasNewest) {
		if err := a.record(c, state, func(s *keyring.State) { markSeen(s, survey) }); err != nil {
			return err
		}
	}
	if !survey.API.Ready {
		return errors.New("the API: " + survey.API.Error)
	}
	behind, err := a.outdated(ctx, state, client)
	if err == nil && len(behind) > 0 {
		err = a.record(c, state, behind.retire)
	}
	if err != nil {
		return err
	}
	revoked, revokeErr := client.Revoke(ctx, state.Generations())
	labelled, labelErr := client.ApplyLabels(ctx, survey)
	a.stdout.list("", append(revoked, labelled...))
	return errors.Join(revokeErr, labelErr)
}

// record makes a change to the stored state as well, which it reads again, as other commands may have run meanwhile.
func (a *app) record(c *cluster.Cluster, known *keyring.State, change func(*keyring.State)) error {
	return a.alone(func() error {
		state, err := a.existingState(c)
		if err != nil {
			return err
		}
		change(state)
		if err := state.Save(a.statePath()); err != nil {
			return fmt.Errorf("recording what the cluster shows: %w", err)
		}
		change(known)
		return nil
	})
}

func (a *app) gaveUp(state *keyring.State, timeout time.Duration, stuck []string) error {
	var text strings.Builder
	(&printer{Writer: &text}).list("  ", stuck)
	advice := "Nodes keep trying: mend the cause, and wait again"
	if !state.Running() && state.RestoredFrom() != nil {
		advice += ".\nIf the time to restore has ended, run `" + a.command("restore") + "` again"
	} else if !state.Running() {
		advice += ".\nIf no cluster has formed, and an etcd member will never come or its time to found has ended,\n" +
			"correct " + a.file + ", run `" + a.command("refound") + "`, render, and provision the etcd members again"
	}
	return fmt.Errorf("not Ready after %s:\n%s%s", timeout, text.String(), advice)
}
