package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/kubeadm"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/profile"
	"example.com/bootsmith/pki"
)

// report is what a render did.
type report struct {
	*cluster.Cluster
	state    *pki.State
	rendered []cluster.Node
	outDir   string
	first    bool
	output.Changes
}

const maxListed = 20

func (p *printer) list(prefix string, lines []string) {
	for _, line := range lines[:min(len(lines), maxListed)] {
		p.printf("%s%s\n", prefix, line)
	}
	if len(lines) > maxListed {
		p.printf("%s... and %d more\n", prefix, len(lines)-maxListed)
	}
}

func (r report) paths(files []string) []string {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = filepath.Join(r.outDir, file)
	}
	return paths
}

func (a *app) report(r report) {
	if r.first {
		a.stdout.printf("Made the keys of %s in %s. Back that up and keep it secret; commit %s.\n", r.Name, a.statePath(), r.Lock.Path)
	}
	a.stdout.list("Removed ", r.paths(r.Removed))
	a.stdout.list("Wrote ", r.paths(r.Written))
	deadline := r.state.FoundingDeadline()
	founding := !r.state.Running() && a.now.Before(deadline)
	if !r.state.Running() && !founding {
		a.stderr.printf("Since %s these configs can only join a cluster. If none was founded, run `%s` and render again.\n", date(deadline), a.command("refound"))
	}
	if len(r.Written) == 0 {
		a.stdout.printf("No config changed: %s is up to date for %s.\n", r.outDir, plural(len(r.rendered), "node"))
		return
	}

	a.stdout.printf("\nNext:\n")
	for i, step := range a.nextSteps(r, founding) {
		a.stdout.printf("  %d. %s\n", i+1, step)
	}
	a.stdout.list("     ", labelCommands(r.rendered))
	if !r.first {
		a.stdout.printf("A config runs once: a machine that has booted sees changes only when it is provisioned again.\n")
	}
}

func (a *app) nextSteps(r report, founding bool) (steps []string) {
	if r.UserData.Pointer != "" {
		steps = append(steps, fmt.Sprintf("Copy the files in %s to %s/, where only your machines can read them.", filepath.Join(r.outDir, output.PublishDir), r.UserData.Pointer))
	}
	boot := "Boot each machine with its file from " + filepath.Join(r.outDir, output.NodesDir)
	if profile.Platforms()[r.Platform].UserDataLimit > 0 {
		boot = "Create each machine with its file from " + filepath.Join(r.outDir, output.UserDataDir) + " as user data"
	}
	boot += ", in any order."
	if founding {
		boot += " They can found the cluster until " + date(r.state.FoundingDeadline()) + "."
	}
	steps = append(steps, boot, fmt.Sprintf("(umask 077; %s > kubeconfig); kubectl --kubeconfig kubeconfig get nodes", a.command("kubeconfig")))
	if len(labelCommands(r.rendered)) > 0 {
		steps = append(steps, "Once they have joined, set the labels that workers may not give themselves:")
	}
	return steps
}

// labelCommands leaves out the control planes, which have the rights to label themselves.
func labelCommands(nodes []cluster.Node) (commands []string) {
	for _, node := range nodes {
		if _, labels := kubeadm.Labels(node); len(labels) > 0 && node.Has(cluster.RoleWorker) && !node.Has(cluster.RoleControlPlane) {
			commands = append(commands, "kubectl --kubeconfig kubeconfig label node "+node.Name+" "+strings.Join(labels, " "))
		}
	}
	return commands
}
