package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/lockfile"
	"example.com/bootsmith/internal/unpack"
)

func (a *app) adoptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "adopt DIR",
		Short: "Take the CA of a cluster that kubeadm made, in order to add workers to it",
		Long: "Make the state from a copy of a control plane's /etc/kubernetes/pki, without using the network.\n" +
			"cluster.yaml lists the cluster's control planes as they are, and the workers to add. Only workers get configs.",
		Example: "  bootsmith adopt ./pki\n  bootsmith enrol\n  bootsmith render",
		Args:    cobra.ExactArgs(1),
		RunE: work(func(_ *cobra.Command, dirs []string) error {
			return a.change(func(c *cluster.Cluster) error { return a.adopt(c, dirs[0]) })
		}),
	}
}

func (a *app) adopt(c *cluster.Cluster, dir string) error {
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	files, err := unpack.Disk(dir)
	switch {
	case err != nil:
		return err
	case files == nil:
		return fmt.Errorf("%s is not a folder with a ca.crt\n  Give a copy of a control plane's /etc/kubernetes/pki. To rebuild a lost state from a config, use `bootsmith recover`", dir)
	case files.Node() != "":
		return fmt.Errorf("bootsmith made this cluster\n  To rebuild its lost state, run `%s`", a.command("recover "+shellWord(dir)))
	}
	unlocked := *c
	unlocked.Lock.CA = "" // an adopted cluster's lost state is made again in the same way
	state, err := keyring.Open(a.statePath(), &unlocked)
	if err != nil {
		return err
	}
	if err := state.Adopt(c, files.Keys(), a.now); err != nil {
		return err
	}
	if err := a.saveTakenKeys(c, state); err != nil {
		return err
	}
	a.stdout.printf("Adopted the CA of %s into %s. Back that up and keep it secret; delete %s.\n", c.Name, a.statePath(), dir)
	a.printSteps([]string{a.command("enrol"), a.command("render")})
	return nil
}

// saveTakenKeys commits a state whose keys came from elsewhere, if they are those that the lock names.
func (a *app) saveTakenKeys(c *cluster.Cluster, state *keyring.State) error {
	if c.Lock.CA != "" && c.Lock.CA != state.Fingerprint() {
		return fmt.Errorf("these are another cluster's keys: their CA is %s, but %s names %s\n  Give this cluster's files, or use a folder of its own for the other",
			state.Fingerprint(), c.Lock.Path, c.Lock.CA)
	}
	if err := state.Save(a.statePath()); err != nil {
		return err
	}
	_, err := lockfile.Save(c.Lock, state.Fingerprint(), nil)
	return err
}

func (a *app) enrolCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "enrol", Aliases: []string{"enroll"},
		Short: "Let rendered workers join an adopted cluster",
		Long:  "Check that the cluster can take cluster.yaml's workers, and add five RBAC bindings for their certificates. Nothing else there changes.",
		Args:  cobra.NoArgs,
		RunE:  work(func(cmd *cobra.Command, _ []string) error { return a.enrol(cmd.Context()) }),
	}
	a.serverFlag(cmd)
	return cmd
}

func (a *app) enrol(ctx context.Context) error {
	c, err := a.load()
	if err != nil {
		return err
	}
	state, client, err := a.connect(c, 0)
	if err != nil {
		return err
	}
	if !state.Adopted() {
		return errors.New("this cluster was not adopted, and its control planes admit workers by themselves\n  There is nothing to do")
	}
	if err := client.CheckJoinable(ctx); err != nil {
		return err
	}
	applied, err := client.AdmitWorkers(ctx)
	a.stdout.list("Applied ", applied)
	return err
}
