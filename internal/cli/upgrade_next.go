package cli

import (
	"context"
	"fmt"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/upgrade"
)

// upgradeNext makes one machine ready to be provisioned again. It refuses while another is on its way.
func (a *app) upgradeNext(ctx context.Context, c *cluster.Cluster, state *keyring.State, client *live.Client, survey live.Survey, plan upgradePlan, options upgradeOptions) error {
	step, pending := upgrade.Next(plan.Steps)
	switch {
	case step.Status == upgrade.Waiting && step.Pool != "":
		return fmt.Errorf("%s is not Ready: %s\n  Wait for it, or delete the machine and its Node", step.Node, step.Reason)
	case step.Status == upgrade.Waiting:
		return fmt.Errorf("%s is not finished: %s\n  Provision it from its config in %s, if you have not, and run `%s`", step.Node, step.Reason, a.beside(options.out, "out"), a.command("wait"))
	case plan.addonsLag(state) && (!pending || !step.Leads()):
		return fmt.Errorf("kube-proxy, CoreDNS and kubeadm's config are still at %s\n"+
			"  They follow within the hour once every control plane runs %s. `%s` shows one that cluster.yaml does not list", plan.Addons, plan.Kubernetes, a.command("status"))
	case isSoleMember(c, step):
		return a.soleMemberUpgrade(step.Node)
	}
	if err := checkEtcdWithout(survey, []string{step.Node}, false, false); err != nil {
		return err
	}
	// What would stop the render must show before a pod is moved.
	if err := a.dryRender(c); err != nil {
		return err
	}
	machine, _ := survey.Node(step.Node)
	if slices.Contains(step.Roles, cluster.RoleControlPlane) && !otherControlPlane(survey, step.Node, false) {
		a.stderr.printf("warning: no other control plane is Ready, so the API is down while %s is provisioned.\n", step.Node)
	}
	if err := a.drain(ctx, client, machine, options.removeOptions); err != nil {
		return err
	}
	if step.Pool != "" {
		return a.upgradePoolMachine(ctx, c, state, client, step, options.out)
	}
	// The drain may have taken minutes.
	survey = client.Survey(ctx)
	if err := checkEtcdWithout(survey, []string{step.Node}, false, false); err != nil {
		return err
	}
	if err := client.MoveLeader(ctx, survey.Etcd, step.Node); err != nil {
		a.stderr.printf("warning: %s still leads etcd, which will pause for an election: %v\n", step.Node, err)
	}
	if !survey.API.Ready {
		return fmt.Errorf("no API server is ready: %s\n  Mend that, and run this again", survey.API.Error)
	}
	r, err := a.reissue(ctx, c, state, client, survey, step.Node, options.out)
	if err != nil {
		return err
	}
	a.printSteps(slices.Concat([]string{"Power off " + step.Node + ", and wipe or replace it."}, r.bootSteps("the new "+step.Node, "."),
		[]string{a.command("wait"), a.command("upgrade --next")}))
	return nil
}

func (a *app) upgradePoolMachine(ctx context.Context, c *cluster.Cluster, state *keyring.State, client *live.Client, step upgrade.Step, out string) error {
	r, err := a.writeConfigs(c, state, rendered(state, c.Configured()), out)
	if err != nil {
		return err
	}
	a.reportFiles(r)
	if err := client.DeleteNode(ctx, step.Node); err != nil {
		return err
	}
	a.printSteps(slices.Concat(r.publishSteps(), []string{
		"Give the pool " + step.Pool + " today's config as its template, if you have not.",
		"Delete the machine " + step.Node + ", and let the pool make another.", a.command("upgrade --next"),
	}))
	return nil
}
