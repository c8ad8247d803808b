package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"sync"
	"time"

	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/live/wire"
)

const (
	probedService = "kubernetes.default.svc"
	// curl's exit status when the other side refuses the connection.
	connectionRefused = 7
)

// ProbePodNetwork starts a pod on the pod network of one or two nodes, and tries until the context ends whether each
// resolves and reaches a Service, and the first reaches the second. It returns the nodes that pass, and why another does not.
func (c *Cluster) ProbePodNetwork(ctx context.Context, nodes []live.Node) (working []live.Node, err error) {
	pods, failures := make([]*wire.Host, len(nodes)), make([]error, len(nodes))
	var probing sync.WaitGroup
	for i, node := range nodes {
		pods[i] = c.conn.PodOn(node.Name, node.Version)
		defer pods[i].Close()
		probing.Go(func() {
			failures[i] = c.conn.Await(ctx, "the pod network", time.Second, func() error {
				if err := curl(ctx, pods[i], "https://"+probedService+"/livez"); err != nil {
					return fmt.Errorf("a new pod on %s does not reach the Service %s: %w", node.Name, probedService, err)
				}
				return nil
			})
		})
	}
	probing.Wait()
	// The Service may have an endpoint on each node, and so hide that no packet crosses between them.
	if len(nodes) == 2 && cmp.Or(failures...) == nil {
		failures[1] = c.conn.Await(ctx, "the pod network", time.Second, func() error {
			// Nothing listens there, but a refusal is an answer.
			err := curl(ctx, pods[0], "http://"+net.JoinHostPort(pods[1].Address(), "9"))
			if exit, ran := errors.AsType[*wire.ExitError](err); err != nil && (!ran || exit.Status != connectionRefused) {
				return fmt.Errorf("a pod on %s does not reach a pod on %s: %w", nodes[0].Name, nodes[1].Name, err)
			}
			return nil
		})
	}
	for i, node := range nodes {
		if failures[i] == nil {
			working = append(working, node)
		}
	}
	return working, cmp.Or(failures...)
}

// With this, the same failure would be news at each try.
var elapsed = regexp.MustCompile(` after \d+ m\w+`)

func curl(ctx context.Context, pod *wire.Host, url string) error {
	err := pod.Exec(ctx, []string{"/usr/bin/curl", "-gksS", "--noproxy", "*", "--max-time", "3", "--output", "/dev/null", url}, nil, io.Discard)
	if exit, ran := errors.AsType[*wire.ExitError](err); ran {
		exit.Message = elapsed.ReplaceAllString(exit.Message, "")
	}
	return err
}
