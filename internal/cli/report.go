package cli

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/profile"
)

// report is what a render did.
type report struct {
	*cluster.Cluster
	state    *keyring.State
	rendered []cluster.Node
	outDir   string
	first    bool
	expiries []time.Time // of the rendered
	output.Changes
}

func (r report) paths(files []string) []string {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = filepath.Join(r.outDir, file)
	}
	return paths
}

func (a *app) reportFiles(r report) {
	a.stdout.list("Removed ", r.paths(r.Removed))
	a.stdout.list("Wrote ", r.paths(r.Written))
}

func (a *app) report(r report) {
	if r.first && len(r.Secrets.Recipients) > 0 {
		a.stdout.printf("Made the keys of %s in %s, encrypted to %s. Commit that and %s.\n", r.Name, a.statePath(), plural(len(r.Secrets.Recipients), "recipient"), r.Lock.Path)
	} else if r.first {
		a.stdout.printf("Made the keys of %s in %s. Back that up and keep it secret; commit %s.\n", r.Name, a.statePath(), r.Lock.Path)
	}
	a.reportFiles(r)
	a.warnOfExpiry(r)
	a.warnOfVersion(r)
	deadline := r.state.FoundingDeadline()
	founding := !r.state.Running() && a.now.Before(deadline)
	if !r.state.Running() && !founding {
		remedy := "If none was founded, run `" + a.command("refound") + "` and render again."
		if r.state.RestoredFrom() != nil {
			remedy = "If it was not restored, run `" + a.command("restore") + "` again."
		}
		a.stderr.printf("Since %s these configs can only join a cluster. %s\n", date(deadline), remedy)
	}
	if len(r.Written) == 0 {
		a.stdout.printf("No config changed: %s is up to date for %s.\n", r.outDir, plural(len(r.rendered), "node"))
		return
	}

	ending := ", in any order."
	if founding {
		ending += " They can found the cluster until " + date(deadline) + "."
	}
	a.printSteps(append(r.bootSteps("each machine", ending), a.command("wait"), saveKubeconfig(runtime.GOOS, a.command("kubeconfig"))))
	if !r.first {
		a.stdout.printf("A config runs once: a machine that has booted sees changes only when it is provisioned again.\n")
	}
}

func (a *app) warnOfVersion(r report) {
	if oldest, _ := r.state.Versions(); oldest != "" && oldest != r.Kubernetes.Version && !r.state.Adopted() {
		a.stderr.printf("These configs have Kubernetes %s, and the cluster was last seen running %s. `%s` replaces its machines in a safe order.\n",
			r.Kubernetes.Version, oldest, a.command("upgrade"))
	}
}

func (a *app) printSteps(steps []string) {
	a.stdout.printf("\nNext:\n")
	for i, step := range steps {
		a.stdout.printf("  %d. %s\n", i+1, step)
	}
}

func (r report) publishSteps() []string {
	if !slices.ContainsFunc(r.rendered, r.UserData.Points) {
		return nil
	}
	return []string{fmt.Sprintf("Copy the files in %s to %s/, where only your machines can read them.", filepath.Join(r.outDir, output.PublishDir), r.UserData.Pointer)}
}

func (r report) bootSteps(machines, ending string) []string {
	steps := r.publishSteps()
	if profile.Platforms()[r.Platform].UserDataLimit > 0 {
		return append(steps, "Create "+machines+" with its file from "+filepath.Join(r.outDir, output.UserDataDir)+" as user data"+ending)
	}
	if slices.ContainsFunc(r.rendered, func(n cluster.Node) bool { return n.MAC != "" }) {
		return append(steps, "Boot "+machines+" with its file from "+filepath.Join(r.outDir, output.NodesDir)+", or through `bootsmith serve` and `bootsmith arm`"+ending)
	}
	return append(steps, "Boot "+machines+" with its file from "+filepath.Join(r.outDir, output.NodesDir)+ending)
}
