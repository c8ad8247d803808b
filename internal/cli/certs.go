package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/output"
)

const warningDays = 30

type certsOptions struct {
	out             string
	days            uint16
	asJSON, offline bool
}

// certsReport is the JSON of `certs --json`.
type certsReport struct {
	OK      bool                  `json:"ok"`
	Issued  []keyring.Certificate `json:"issued"`
	Served  []live.Served         `json:"served"`
	Configs []configExpiry        `json:"configs"`
	// Problems are what makes the exit status 1.
	Problems []string `json:"problems"`
}

type configExpiry struct {
	Node string `json:"node"`
	Path string `json:"path"`
	// LastBoot is the last whole day, in UTC, before NotAfter.
	LastBoot   string    `json:"lastBoot"`
	NotAfter   time.Time `json:"notAfter"`
	FoundUntil time.Time `json:"foundUntil,omitzero"`
}

func (a *app) certsCommand() *cobra.Command {
	var options certsOptions
	cmd := &cobra.Command{
		Use:   "certs",
		Short: "Show when certificates and configs expire, and exit 1 if one does soon",
		Long: "List what was issued, what the live endpoints serve, and the last date on which each rendered config can boot.\n" +
			"Exit 1 if any of them ends within --days, or if an endpoint of a running cluster does not answer.",
		Args: cobra.NoArgs,
		RunE: work(func(cmd *cobra.Command, _ []string) error { return a.certs(cmd.Context(), options) }),
	}
	a.serverFlag(cmd)
	outFlag(cmd, &options.out)
	cmd.Flags().BoolVar(&options.asJSON, "json", false, "print {ok, issued, served, configs, problems}")
	cmd.Flags().BoolVar(&options.offline, "offline", false, "do not ask the cluster")
	cmd.Flags().Uint16Var(&options.days, "days", warningDays, "how many days ahead to look")
	cmd.AddCommand(a.renewCommand())
	return cmd
}

func (a *app) certs(ctx context.Context, options certsOptions) error {
	c, err := a.load()
	if err != nil {
		return err
	}
	state, client, err := a.connect(c, 0)
	if err != nil {
		return err
	}
	r := certsReport{Served: []live.Served{}, Problems: []string{}}
	if r.Issued, err = state.Certificates(c.Configured()); err != nil {
		return err
	}
	if r.Configs, err = a.configExpiries(options.out); err != nil {
		return err
	}
	if !options.offline {
		r.Served = append(r.Served, client.Certificates(ctx)...)
	}
	r.judge(a.now, a.now.AddDate(0, 0, int(options.days)), state.Running())
	if options.asJSON {
		a.stdout.json(r)
	} else {
		a.printCerts(r)
	}
	if r.OK {
		return nil
	}
	var text strings.Builder
	(&printer{Writer: &text}).list("  ", r.Problems)
	return fmt.Errorf("%s:\n%s`%s` reissues what is stored and rendered. A running control plane renews its own", plural(len(r.Problems), "problem"), text.String(), a.command("certs renew"))
}

func (a *app) configExpiries(out string) ([]configExpiry, error) {
	dir, list := a.beside(out, "out"), []configExpiry{}
	manifest, err := output.ReadManifest(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range manifest.Configs() {
		machine, err := a.readConfig(dir, entry)
		if err != nil {
			return nil, err
		}
		until := machine.Time("VALID_UNTIL")
		list = append(list, configExpiry{entry.Node, entry.Path, date(until.AddDate(0, 0, -1)), until, machine.Time("FOUND_UNTIL")})
	}
	return list, nil
}

func (r *certsReport) judge(now, horizon time.Time, running bool) {
	check := func(subject string, end time.Time) {
		if end.Before(horizon) {
			r.Problems = append(r.Problems, subject+map[bool]string{true: " expired on ", false: " expires on "}[end.Before(now)]+date(end))
		}
	}
	for _, served := range r.Served {
		if !served.NotAfter.IsZero() {
			check("the certificate served at "+served.Address, served.NotAfter)
		}
		if served.Error != "" && (running || !served.NotAfter.IsZero()) {
			r.Problems = append(r.Problems, served.Address+": "+served.Error)
		}
	}
	for _, config := range r.Configs {
		check("the config of "+config.Node, config.NotAfter)
	}
	for _, issued := range r.Issued {
		check(cmp.Or(issued.Node, "the CA")+": the stored "+issued.Name, issued.NotAfter)
	}
	r.OK = len(r.Problems) == 0
}

func (a *app) printCerts(r certsReport) {
	issued, served, configs := [][]string{{"ISSUED TO", "CERTIFICATE", "EXPIRES"}}, [][]string{{"SERVED BY", "CERTIFICATE", "AT", "EXPIRES"}}, [][]string{{"CONFIG", "LAST DAY TO BOOT", "MAY FOUND UNTIL"}}
	dateOr := func(t time.Time, otherwise string) string {
		if t.IsZero() {
			return otherwise
		}
		return date(t)
	}
	for _, row := range r.Issued {
		issued = append(issued, []string{cmp.Or(row.Node, "(the cluster)"), row.Name, date(row.NotAfter)})
	}
	for _, row := range r.Served {
		served = append(served, []string{cmp.Or(row.Node, "-"), row.Name, row.Address, dateOr(row.NotAfter, "("+row.Error+")")})
	}
	for _, row := range r.Configs {
		configs = append(configs, []string{row.Path, row.LastBoot, dateOr(row.FoundUntil, "-")})
	}
	for i, table := range slices.DeleteFunc([][][]string{issued, served, configs}, func(t [][]string) bool { return len(t) == 1 }) {
		if i > 0 {
			a.stdout.printf("\n")
		}
		a.stdout.table(table)
	}
}
