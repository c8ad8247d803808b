package cli

import (
	"fmt"
	"path/filepath"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/ops/boot"
	"example.com/bootsmith/internal/ops/exports"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/spec/profile"
)

func (a *app) printSteps(steps ...[]string) {
	a.stdout.printf("\nNext:\n")
	for i, step := range slices.Concat(steps...) {
		a.stdout.printf("  %d. %s\n", i+1, step)
	}
}

func (a *app) inOutput(dir string) string { return filepath.Join(a.folder.OutDir(), dir) }

func (a *app) publishSteps(r project.Rendered) []string {
	switch isUploaded := r.Cluster.UserData.UploadTo != ""; {
	case !r.Publishes, isUploaded && a.upload != uploadNever:
		return nil
	case isUploaded:
		return []string{a.command("render --upload")}
	}
	return []string{fmt.Sprintf("Copy the files in %s to %s/, where only your machines can read them.", a.inOutput(output.PublishDir), r.Cluster.UserData.Pointer)}
}

func (a *app) bootSteps(r project.Rendered, machines, ending string) []string {
	step := "Boot " + machines + " with its file from " + a.inOutput(output.NodesDir)
	if profile.Platforms()[r.Cluster.Platform].UserDataLimit > 0 {
		step = "Create " + machines + " with its file from " + a.inOutput(output.UserDataDir) + " as user data"
	} else if slices.ContainsFunc(r.Nodes, r.Cluster.NetworkBoots) {
		step += ", or through `bootsmith serve` and `bootsmith arm`"
		isUnpinned := func(n cluster.Node) bool {
			return boot.CheckPinned([]pxe.Machine{pxe.Describe(r.Cluster, n)}) != nil
		}
		if slices.ContainsFunc(r.Nodes, isUnpinned) {
			step += " (first run `" + a.command("lock --netboot") + "` and render again)"
		}
	}
	if slices.ContainsFunc(r.Nodes, func(n cluster.Node) bool { return exports.HasInstaller(r.Cluster, n) }) {
		step += ", or from its image of `" + a.command("export installer --to images") + "`"
	}
	return append(a.publishSteps(r), step+ending)
}

// orThroughBMC ends the step that boots a node.
func (a *app) orThroughBMC(node cluster.Node) string {
	if node.BMC == nil || profile.OSes()[node.OS].Netboot.Kernel == "" {
		return "."
	}
	command := "arm " + node.Name + " --boot"
	if node.MAC == "" {
		command += " --images DIR"
	}
	return ". `" + a.command(command) + "` has its BMC do that."
}

// saveKubeconfig returns a shell line that saves the command's output in a private file. Windows shells have no umask.
func saveKubeconfig(system, command string) string {
	if system == "windows" {
		return command + " > kubeconfig"
	}
	return "(umask 077; " + command + " > kubeconfig)"
}
