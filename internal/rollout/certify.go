package rollout

import (
	"context"
	"errors"

	"example.com/bootsmith/internal/live"
)

// certifyKubelets gets kubelets the serving certificates without which an API server would not let any change reach them.
type certifyKubelets struct {
	routine
	names []string
}

func (a certifyKubelets) run(ctx context.Context, r *Rollout, survey live.Survey) error {
	group := r.newNodeGroup(ctx)
	for i, name := range a.names {
		machine, _ := survey.Node(name)
		// The first is the canary.
		if i == 0 || reachOf(machine) != oneWorker {
			if err := r.Run(ctx, certify{machine}); err != nil {
				return errors.Join(err, group.wait())
			}
			continue
		}
		group.start(ctx, func() error { return r.Run(ctx, certify{machine}) })
	}
	return group.wait()
}

type certify struct{ machine live.Node }

func (a certify) impact() impact {
	return impact{reach: reachOf(a.machine), node: a.machine.Name, outage: restart}
}

func (a certify) run(ctx context.Context, r *Rollout, _ live.Survey) error {
	host := r.host(a.machine)
	defer host.Close()
	if err := r.cluster.CertifyKubelet(ctx, host, a.machine.Name); err != nil {
		return stopped(a.machine.Name, err)
	}
	r.p.Changed("%s: its kubelet has a serving certificate", a.machine.Name)
	return nil
}
