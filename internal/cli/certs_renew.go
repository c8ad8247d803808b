package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
)

func (a *app) renewCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "renew [NODE...]",
		Short: "Issue the stored certificates again, and write the configs that hold them",
		Long:  "Give every config, or those named, its full life again. Running machines need nothing, and earlier configs stay good.",

		ValidArgsFunction: a.completeNodes,
		RunE: work(func(_ *cobra.Command, names []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.renew(c, names, out) })
		}),
	}
	outFlag(cmd, &out)
	return cmd
}

func (a *app) renew(c *cluster.Cluster, names []string, out string) error {
	state, err := a.existingState(c)
	if err != nil {
		return err
	}
	nodes, err := a.pickRendered(c, state, names)
	if err != nil {
		return err
	}
	count := 0
	for _, node := range nodes {
		count += state.Renew(node.Name)
	}
	r, err := a.writeConfigs(c, state, nodes, out)
	if err != nil {
		return err
	}
	a.reportFiles(r)
	a.stdout.printf("Reissued %s; any others last as long as their CA. Running machines need nothing.\n", plural(count, "certificate"))
	a.warnOfExpiry(r)
	return nil
}

func (a *app) warnOfExpiry(r report) {
	var warnings []string
	for i, node := range r.rendered {
		if end := r.expiries[i]; end.Before(a.now.AddDate(0, 0, warningDays)) {
			warnings = append(warnings, fmt.Sprintf("the config of %s expires on %s. `%s` extends it.", node.Name, date(end), a.command("certs renew")))
		}
	}
	a.stderr.list("warning: ", warnings)
}
