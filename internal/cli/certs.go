package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/ops"
)

func (a *app) certsCommand() *cobra.Command {
	var options ops.CertsOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "certs",
		Short: "Show when certificates and configs expire, and exit 1 if one does soon",
		Long: "List the certificates in the state, the certificates that the cluster\n" +
			"serves, and the last day on which each rendered config can boot.\n" +
			"Exit 1 if any of them expires within --days, or if an endpoint of a running cluster does not answer.",
		Example: "  bootsmith certs --days 60",
		Args:    cobra.NoArgs,
		RunE: runE(func(ctx context.Context, _ []string) error {
			report, err := ops.Certs(ctx, a.folder, options)
			if err != nil {
				return err
			}
			if asJSON {
				a.stdout.json(report)
			} else {
				a.printCerts(report)
			}
			if report.OK {
				return nil
			} else if report.ExpiredCA != nil {
				return report.ExpiredCA
			}
			return fmt.Errorf("%s:\n  %s\n`%s` reissues the certificates in the state and in the configs. A running control plane renews its own certificates. Only `%s` replaces a CA",
				words.Plural(len(report.Problems), "problem"), strings.Join(words.First(maxListed, report.Problems), "\n  "), a.command("certs renew"), a.command("certs rotate"))
		}),
	}
	a.serverFlag(cmd)
	a.outFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print {ok, issued, served, configs, problems, warnings, rotation}")
	cmd.Flags().BoolVar(&options.Offline, "offline", false, "do not check the certificates that the cluster serves")
	cmd.Flags().Uint16Var(&options.Days, "days", ops.ExpiryWarningDays, "exit 1 if anything expires within this many days")
	renew := &cobra.Command{
		Use:   "renew [NODE...]",
		Short: "Reissue the certificates in the state, and rewrite the configs that hold them",
		Long: "Give the named configs, or all configs, their full lifetime again.\n" +
			"Running machines need no change, and earlier configs stay valid.",
		Example:           "  bootsmith certs renew w1",
		ValidArgsFunction: a.completeNodes,
		RunE:              runE(func(_ context.Context, names []string) error { return ops.RenewCerts(a.folder, names) }),
	}
	a.outFlag(renew)
	cmd.AddCommand(renew, a.rotateKeysCommand())
	return cmd
}

func (a *app) printCerts(r ops.CertsReport) {
	issued, served, configs := [][]string{{"ISSUED TO", "CERTIFICATE", "EXPIRES"}}, [][]string{{"SERVED BY", "CERTIFICATE", "AT", "EXPIRES"}}, [][]string{{"CONFIG", "LAST DAY TO BOOT", "MAY FOUND UNTIL"}}
	dateOr := func(t time.Time, otherwise string) string {
		if t.IsZero() {
			return otherwise
		}
		return words.Date(t)
	}
	for _, row := range r.Issued {
		issued = append(issued, []string{cmp.Or(row.Node, "(the cluster)"), row.Name, words.Date(row.NotAfter)})
	}
	for _, row := range r.Served {
		served = append(served, []string{cmp.Or(row.Node, "-"), row.Name, row.Address, dateOr(row.NotAfter, "("+row.Error+")")})
	}
	for _, row := range r.Configs {
		configs = append(configs, []string{row.Path, row.LastBoot, dateOr(row.FoundUntil, "-")})
	}
	a.printRotation(r.Rotation)
	a.stdout.tables(issued, served, configs)
}
