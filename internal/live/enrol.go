package live

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/live/wire"
	"example.com/bootsmith/internal/nodeconfig/manifests"
)

var loopbackServer = regexp.MustCompile(`server: *"?https://(localhost|127\.[0-9.]+|\[::1\])\b`)

// CheckJoinable checks that workers can join an adopted cluster. It changes nothing.
func (c *Client) CheckJoinable(ctx context.Context) error {
	if err := c.conn.Connect(ctx); err != nil {
		return fmt.Errorf("no API server is ready: %w\n  Give --server, if the cluster's own addresses cannot be reached from here", err)
	}
	var build struct{ GitVersion string }
	answer, err := c.conn.Request(http.MethodGet, "/version").SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(answer, &build)
	}
	if err != nil {
		return err
	}
	running, _, _ := strings.Cut(strings.TrimPrefix(wire.Printable(build.GitVersion), "v"), "+")
	if t := c.topology; kube.Minor(running) != kube.Minor(t.Kubernetes.Version) {
		fix := "Set it to " + running + ", and run `bootsmith lock`."
		if kube.Minor(running) < kube.OldestMinor {
			fix = fmt.Sprintf("Upgrade the cluster to 1.%d or later first.", kube.OldestMinor)
		}
		return cluster.Problems{t.ProblemAt("the cluster runs Kubernetes "+running+", and a worker must join with the same minor version", fix, "kubernetes", "version")}
	}
	for _, binding := range manifests.EnrolBindings() {
		role := binding.RoleRef
		if err := c.conn.Request(http.MethodGet, manifests.RBACCollection(role.Kind, binding.Namespace)+"/"+role.Name).Do(ctx).Error(); err != nil {
			return fmt.Errorf("reading the %s %s: %w\n  Only a cluster that kubeadm created, with its RBAC intact, can accept these workers", role.Kind, role.Name, err)
		}
	}
	var proxy core.ConfigMap
	if err := c.conn.Get(ctx, "/api/v1/namespaces/kube-system/configmaps/kube-proxy", &proxy); wire.IgnoreNotFound(err) != nil {
		return err
	}
	if loopbackServer.MatchString(proxy.Data["kubeconfig.conf"]) {
		return fmt.Errorf("this cluster's kube-proxy reaches the API through a proxy on each node, as Kubespray sets up, and these workers have none\n"+
			"  Change the server in the ConfigMap kube-system/kube-proxy to %s, and run this command again", c.topology.ExternalURL())
	}
	return nil
}
