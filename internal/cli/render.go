package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/project"
)

func (a *app) renderCommand() *cobra.Command {
	var options ops.RenderOptions
	var upload bool
	cmd := &cobra.Command{
		Use:   "render [NODE...]",
		Short: "Write each node's Ignition or cloud-init config",
		Long: "Write the configs of the named nodes and pools, or of all of them. The first run generates the cluster's keys.\n" +
			"Without --upload, this never uses the network. It rewrites a file only if its input has changed.",
		Example:           "  bootsmith render\n  bootsmith render w1 -o /srv/configs",
		ValidArgsFunction: a.completeNodes,
		RunE: runE(func(_ context.Context, names []string) error {
			if a.upload = uploadNever; upload {
				a.upload = uploadOnRequest
			}
			options.Nodes = names
			rendered, err := ops.Render(a.folder, options)
			if err == nil {
				a.printRendered(rendered)
			}
			return err
		}),
	}
	a.outFlag(cmd)
	cmd.Flags().BoolVar(&upload, "upload", false, "then upload the configs that pointers lead to, to userData.uploadTo")
	cmd.Flags().BoolVar(&options.Running, "running", false, "record that the cluster is running, so that new or changed etcd members join it")
	cmd.Flags().BoolVar(&options.CatchUp, "catch-up", false, "accept an outdated state; configs that cluster.lock or the output directory show as retired stay retired")
	fixed := &choice{"", lifecycle.FixedKeys()}
	cmd.Flags().Func("migrated", "accept a change to this `KEY`, which you have made in the running cluster by hand: "+strings.Join(fixed.allowed, ", "), func(key string) error {
		err := fixed.Set(key)
		options.Migrated = append(options.Migrated, fixed.value)
		return err
	})
	return cmd
}

func (a *app) printRendered(r project.Rendered) {
	if !r.Changed {
		a.stdout.printf("No config changed: %s is up to date for %s.\n", a.folder.OutDir(), words.Plural(len(r.Nodes), "node"))
		return
	}
	ending := ", in any order."
	if !r.FoundUntil.IsZero() {
		ending += " They can bootstrap a new cluster until " + words.Date(r.FoundUntil) + "."
	}
	a.printSteps(a.bootSteps(r, "each machine", ending), []string{a.command("wait"), saveKubeconfig(runtime.GOOS, a.command("kubeconfig"))})
	if !r.NewKeys {
		a.stdout.printf("A config runs only at a machine's first boot. To change machines that are running, run `%s`.\n", a.command("apply"))
	}
}

func (a *app) diffCommand() *cobra.Command {
	var asJSON, exitCode bool
	cmd := &cobra.Command{
		Use:     "diff",
		Short:   "Show what a render would change, and which running machines need the change",
		Long:    "Compare the configs of the last render with those that cluster.yaml would give now. Secrets are masked, and nothing is written.",
		Example: "  bootsmith diff\n  bootsmith diff --json --exit-code",
		Args:    cobra.NoArgs,
		RunE: runE(func(context.Context, []string) error {
			report, err := ops.Diff(a.folder)
			if err != nil {
				return err
			}
			if asJSON {
				a.stdout.json(report)
			} else {
				a.stdout.printf("%s", report.Text(a.folder.OutDir(), a.command("render")))
			}
			if exitCode && report.Differs {
				return errExitOnly
			}
			return nil
		}),
	}
	a.outFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print {differs, running, nodes, cluster}")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if anything differs or cannot be compared")
	return cmd
}

func (a *app) verifyCommand() *cobra.Command {
	at := time.Now()
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the rendered configs offline, and exit 1 if anything would fail at boot",
		Long: "Run TLS handshakes in memory between the components that must connect, with the rendered\n" +
			"certificates and the names that they will dial. Workers that are alike share their handshakes\n" +
			"with each control plane, but every worker's keys and certificates are verified.\n" +
			"Also check expiry dates, user data sizes, the files that units refer to, and that no config is retired.",
		Example: "  bootsmith verify --at 2028-01-31",
		Args:    cobra.NoArgs,
		RunE: runE(func(context.Context, []string) error {
			result, err := ops.Verify(a.folder, at)
			if a.stderr.list("", result.Notes); err != nil {
				return err
			} else if len(result.Failures) == 0 {
				a.stdout.printf("On %s, nothing would fail: %s, %s.\n", words.Date(at), words.Plural(result.Configs, "config"), words.Plural(result.Handshakes, "TLS handshake"))
				return nil
			}
			a.stdout.printf("%s\n", strings.Join(result.Failures, "\n"))
			return fmt.Errorf("on %s, %s would fail\n  `%s` rewrites edited and retired configs, and `%s` extends their dates",
				words.Date(at), words.Plural(len(result.Failures), "check"), a.command("render"), a.command("certs renew"))
		}),
	}
	a.outFlag(cmd)
	cmd.Flags().Func("at", "check as if the machines booted at the end of this `DATE`, in UTC (default: now)", func(value string) error {
		day, err := time.Parse(time.DateOnly, value)
		if at = day.Add(24*time.Hour - time.Second); err != nil {
			return errors.New("write it as YYYY-MM-DD")
		}
		return nil
	})
	return cmd
}

func (a *app) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "explain NODE", Short: "Say in plain words what a rendered config does, and what its secrets allow",
		Example: "  bootsmith explain cp1",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: a.completeNodes,
		RunE: runE(func(_ context.Context, names []string) error {
			path, config, err := ops.Explain(a.folder, names[0])
			if err != nil {
				return err
			}
			a.stdout.printf("%s\n%s\n\n", path, strings.Join(config.Summary, "\n"))
			a.stdout.tables(
				append([][]string{{"UNIT", "WHAT IT IS FOR"}}, config.Units...),
				append([][]string{{"FILE", "WHAT IT IS"}}, config.Files...),
				append([][]string{{"SECRET", "WHAT IT ALLOWS"}}, config.Secrets...))
			return nil
		}),
	}
	a.outFlag(cmd)
	return cmd
}
