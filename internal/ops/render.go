package ops

import (
	"fmt"

	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/project"
)

type RenderOptions struct {
	// Nodes lists the nodes and pools to render. If it is empty, all are rendered.
	Nodes []string
	// Running records the cluster as running.
	Running bool
	// CatchUp accepts a stale state, and raises its generations to those in cluster.lock and the output directory.
	CatchUp bool
	// Migrated lists the lifecycle.FixedKeys that the operator has changed in the cluster by hand.
	Migrated []string
}

// Render writes the configs. The first render also generates the cluster's keys. It never uses the network.
func Render(f *project.Folder, options RenderOptions) (project.Rendered, error) {
	p, err := f.Open(project.ChangeFiles)
	if err != nil {
		return project.Rendered{}, err
	}
	defer p.Close()
	if err := p.OpenState(); err != nil {
		return project.Rendered{}, err
	}
	nodes, err := p.PickRendered(options.Nodes...)
	if err != nil {
		return project.Rendered{}, err
	}
	if p.Record().Adopted() && len(options.Nodes) == 0 {
		p.Progress("%s is an adopted cluster, so its control planes and etcd members get no config.", p.Cluster.Name)
	}
	if err := applyRenderOptions(p, options); err != nil {
		return project.Rendered{}, err
	}
	rendered, err := p.WriteConfigs(nodes, project.Every)
	if err == nil {
		warnOfExpiry(p, rendered)
		p.WarnOfOldVersions(project.WrittenVersions)
		warnOfVersionChange(p)
		warnIfCannotBootstrap(p)
	}
	return rendered, err
}

// applyRenderOptions records in the state what the options say about the cluster, and checks that the state is current.
func applyRenderOptions(p *project.Project, options RenderOptions) error {
	if options.Running && p.State.Fingerprint() == "" {
		return fmt.Errorf("no cluster can be running, as there is no state in %s yet\n  Leave out --running, or point --state at the cluster's state directory", p.StateDir())
	} else if options.Running {
		p.Record().MarkRunning()
	}
	if options.CatchUp {
		if err := p.CatchUpWithFiles(); err != nil {
			return err
		}
	}
	if err := p.CheckStateIsCurrent(); err != nil {
		return err
	}
	for _, key := range options.Migrated {
		p.Record().AcceptMigration(p.Cluster, key)
	}
	return nil
}

// ExpiryWarningDays is how many days before a config or a certificate expires bootsmith starts to warn.
const ExpiryWarningDays = 30

func warnOfExpiry(p *project.Project, r project.Rendered) {
	var warnings []string
	for i, node := range r.Nodes {
		if end := r.Expiries[i]; end.Before(p.Now.AddDate(0, 0, ExpiryWarningDays)) {
			warnings = append(warnings, fmt.Sprintf("the config of %s expires on %s. `bootsmith certs renew` extends it.", node.Name, words.Date(end)))
		}
	}
	p.Tell(project.Warning, warnings...)
}

func warnOfVersionChange(p *project.Project) {
	if oldest, _ := p.Record().Versions(); oldest != "" && oldest != p.Cluster.Kubernetes.Version && !p.Record().Adopted() {
		p.Progress("These configs have Kubernetes %s, and the cluster was last seen running %s. `bootsmith apply` upgrades it in place, and `bootsmith upgrade` replaces its machines in a safe order.",
			p.Cluster.Kubernetes.Version, oldest)
	}
}

// warnIfCannotBootstrap warns if the cluster is not recorded as running and these configs cannot bootstrap it.
func warnIfCannotBootstrap(p *project.Project) {
	if p.Record().Running() || p.Record().CanFound(p.Now) {
		return
	}
	cause := "An etcd member was replaced, so these configs can only join a cluster."
	if deadline := p.Record().FoundingDeadline(); !deadline.IsZero() && !p.Now.Before(deadline) {
		cause = "The deadline to bootstrap a new cluster passed on " + words.Date(deadline) + ", so these configs can only join a cluster."
	}
	if p.Record().Restoring() {
		p.Progress("%s If the cluster was not restored, run `bootsmith restore` again.", cause)
	} else {
		p.Progress("%s If the cluster was never bootstrapped, run `bootsmith refound` and render again.", cause)
	}
}
