package cli

import (
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/kube"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/topology"
)

func (a *app) serverFlag(cmd *cobra.Command) {
	cmd.Flags().Func("server", "reach the API at this `HOST[:PORT]` or https URL, such as a public address or a tunnel", func(value string) (err error) {
		a.server, err = serverURL(value)
		return err
	})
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
	return strings.TrimRight(server, "/"), nil
}

// connect makes a client whose certificates outlast a command of the given length.
func (a *app) connect(c *cluster.Cluster, length time.Duration) (*keyring.State, *live.Client, error) {
	state, err := a.existingState(c)
	if err != nil {
		return nil, nil, err
	}
	client, err := live.New(c, state, a.server, a.now, length+time.Hour)
	return state, client, err
}
