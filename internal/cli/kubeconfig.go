package cli

import (
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/kubeadm"
	"example.com/bootsmith/internal/topology"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	var server string
	var lifetime time.Duration
	cmd := &cobra.Command{
		Use:     "kubeconfig",
		Short:   "Print a short-lived admin kubeconfig",
		Example: "  (umask 077; bootsmith kubeconfig > kubeconfig)",
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) (err error) {
			if lifetime < time.Minute {
				return errors.New("--ttl must be 1m or more")
			}
			server, err = serverURL(server)
			return err
		},
		RunE: work(func(*cobra.Command, []string) error { return a.kubeconfig(server, lifetime) }),
	}
	cmd.Flags().StringVar(&server, "server", "", "reach the API at this `HOST[:PORT]` or https URL, such as a public address or a tunnel")
	cmd.Flags().DurationVar(&lifetime, "ttl", 12*time.Hour, "how long it works; it cannot be revoked sooner")
	return cmd
}

func serverURL(server string) (string, error) {
	if server == "" {
		return "", nil
	}
	if topology.IsIP(server) {
		return topology.URL(server, kube.APIPort), nil
	}
	if !strings.Contains(server, "://") {
		if _, _, err := net.SplitHostPort(server); err != nil {
			server += ":" + strconv.Itoa(kube.APIPort)
		}
		server = "https://" + server
	}
	if parsed, err := url.Parse(server); err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil {
		return "", errors.New("--server takes HOST, HOST:PORT or an https URL")
	}
	return server, nil
}

func (a *app) kubeconfig(serverOverride string, lifetime time.Duration) error {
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
	if serverOverride != "" {
		// Every API server's certificate has this name, whatever address leads to it.
		server.URL, server.TLSServerName = serverOverride, "kubernetes"
	}
	text, err := kubeadm.Kubeconfig(c.Name, "admin", server, kubeadm.User{Certificate: []byte(admin.Files["admin.crt"]), Key: []byte(admin.Files["admin.key"])})
	a.stdout.printf("%s", text)
	return err
}
