package cli

import (
	"errors"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/kubeadm"
	"example.com/bootsmith/internal/topology"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	var lifetime time.Duration
	cmd := &cobra.Command{
		Use:     "kubeconfig",
		Short:   "Print a short-lived admin kubeconfig",
		Example: "  " + saveKubeconfig(runtime.GOOS, "bootsmith kubeconfig"),
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if lifetime < time.Minute {
				return errors.New("--ttl must be 1m or more")
			}
			return nil
		},
		RunE: work(func(*cobra.Command, []string) error { return a.kubeconfig(lifetime) }),
	}
	a.serverFlag(cmd)
	cmd.Flags().DurationVar(&lifetime, "ttl", 12*time.Hour, "how long it works; it cannot be revoked sooner")
	return cmd
}

func (a *app) kubeconfig(lifetime time.Duration) error {
	c, err := a.load()
	if err != nil {
		return err
	}
	state, err := a.existingState(c)
	if err != nil {
		return err
	}
	admin, err := state.Admin(c, a.now, lifetime)
	if err != nil {
		return err
	}
	server := kubeadm.Server{URL: topology.Of(c).ExternalURL(), CA: []byte(admin.Files["ca.crt"])}
	if a.server != "" {
		// Every API server's certificate has this name, whatever address leads to it.
		server.URL, server.TLSServerName = a.server, "kubernetes"
	}
	text, err := kubeadm.Kubeconfig(c.Name, "admin", server, kubeadm.User{Certificate: []byte(admin.Files["admin.crt"]), Key: []byte(admin.Files["admin.key"])})
	a.stdout.printf("%s", text)
	return err
}

// saveKubeconfig is a line for the system's shell. Those of Windows have no umask.
func saveKubeconfig(system, command string) string {
	if system == "windows" {
		return command + " > kubeconfig"
	}
	return "(umask 077; " + command + " > kubeconfig)"
}
