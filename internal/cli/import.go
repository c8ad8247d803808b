package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"example.com/bootsmith/internal/importer"
	"example.com/bootsmith/internal/profile"
)

func (a *app) importCommand() *cobra.Command {
	var options importer.Options
	system, platform := &choice{"", profile.Names(profile.OSes())}, &choice{"", profile.Names(profile.Platforms())}
	cmd := &cobra.Command{
		Use:   "import PATH",
		Short: "Print a cluster.yaml made from Kubespray's, KubeOne's or openshift-ansible's files, or a CSV",
		Long: "Read an Ansible inventory (a file or a folder), a KubeOne manifest, `terraform output -json` for KubeOne,\n" +
			"or a CSV list of hosts; - is standard input. Each setting left behind, and each guess, goes to standard error.",
		Example: "  bootsmith import inventory/prod --os flatcar > cluster.yaml\n  bootsmith import kubeone.yaml --tfjson tf.json > cluster.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: work(func(cmd *cobra.Command, paths []string) error {
			options.OS, options.Platform, options.Stdin = system.value, platform.value, cmd.InOrStdin()
			return a.importFrom(paths[0], options)
		}),
	}
	system.register(cmd, "os", "the nodes' operating system, whatever the source says")
	platform.register(cmd, "platform", "where the nodes run, whatever the source says")
	cmd.Flags().StringVar(&options.Name, "name", "", "the cluster's `NAME`, whatever the source says")
	cmd.Flags().StringVar(&options.TerraformOutput, "tfjson", "", "a `FILE` of Terraform output, to lay over a KubeOne manifest")
	return cmd
}

func (a *app) importFrom(path string, options importer.Options) error {
	result, err := importer.Import(path, options)
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot read %s: %w\n  Check the path, and that you may read it", unread.Path, unread.Err)
	} else if err != nil {
		return err
	}
	for _, note := range result.Notes {
		a.stderr.printf("%v\n", note)
	}
	a.stdout.printf("%s", result.Text)
	a.stderr.printf("Imported %s. This describes a new cluster; to add workers to the old one, see `bootsmith adopt --help`.\n", plural(result.Nodes, "node"))
	return nil
}
