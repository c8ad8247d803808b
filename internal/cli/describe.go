package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/importer"
	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/spec/profile"
)

func (a *app) initCommand() *cobra.Command {
	system, platform := &choice{"fcos", profile.Names(profile.OSes())}, &choice{"metal", profile.Names(profile.Platforms())}
	cmd := &cobra.Command{
		Use: "init", Short: "Write a cluster.yaml to start from", Args: cobra.NoArgs,
		Example: "  bootsmith init --os flatcar --platform openstack",
		RunE:    runE(func(context.Context, []string) error { return ops.Init(a.folder, system.value, platform.value) }),
	}
	system.register(cmd, "os", "the nodes' operating system")
	platform.register(cmd, "platform", "where the nodes run")
	return cmd
}

func (a *app) importCommand() *cobra.Command {
	options := importer.Options{Stdin: a.stdin}
	system, platform := &choice{"", profile.Names(profile.OSes())}, &choice{"", profile.Names(profile.Platforms())}
	cmd := &cobra.Command{
		Use:   "import PATH",
		Short: "Convert Kubespray, KubeOne or openshift-ansible files, or a CSV, to a cluster.yaml",
		Long: "Read an Ansible inventory (a file or a directory), a KubeOne manifest, `terraform output -json` for\n" +
			"KubeOne, or a CSV list of hosts. A PATH of - is standard input. The cluster.yaml goes to standard\n" +
			"output. Each setting that was not imported, and each guess, is reported on standard error.",
		Example: "  bootsmith import inventory/prod --os flatcar > cluster.yaml\n  bootsmith import kubeone.yaml --tfjson tf.json > cluster.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: runE(func(_ context.Context, paths []string) error {
			options.OS, options.Platform = system.value, platform.value
			result, err := importer.Import(paths[0], options)
			if unread, ok := errors.AsType[*fs.PathError](err); ok {
				return fmt.Errorf("cannot read %s: %w\n  Check the path, and that you have permission to read it", unread.Path, unread.Err)
			} else if err != nil {
				return err
			}
			for _, note := range result.Notes {
				a.stderr.printf("%v\n", note)
			}
			a.stdout.printf("%s", result.Text)
			a.stderr.printf("Imported %s. This describes a new cluster; to add workers to the old one, see `bootsmith adopt --help`.\n", words.Plural(result.Nodes, "node"))
			return nil
		}),
	}
	system.register(cmd, "os", "the nodes' operating system (overrides the source)")
	platform.register(cmd, "platform", "where the nodes run (overrides the source)")
	cmd.Flags().StringVar(&options.Name, "name", "", "the cluster's `NAME` (overrides the source)")
	cmd.Flags().StringVar(&options.TerraformOutput, "tfjson", "", "a `FILE` of Terraform output, to merge into the KubeOne manifest")
	return cmd
}

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "validate", Short: "Report every problem in cluster.yaml, and write nothing", Args: cobra.NoArgs,
		Example: "  bootsmith validate -f prod/cluster.yaml",
		RunE: runE(func(context.Context, []string) error {
			c, err := ops.Validate(a.folder)
			if err != nil {
				return err
			}
			a.stdout.printf("%s is valid: %s, Kubernetes %s.\n", a.folder.File, words.Plural(len(c.Nodes), "node"), c.Kubernetes.Version)
			if !slices.ContainsFunc(c.Configured(), func(n cluster.Node) bool { return n.Has(cluster.RoleWorker) }) {
				a.stdout.printf("No node has the worker role, so only pods that tolerate the control planes' taint can run.\n")
			}
			return nil
		}),
	}
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of cluster.yaml", Args: cobra.NoArgs,
		Example: "  bootsmith schema > cluster.schema.json",
		RunE: runE(func(context.Context, []string) error {
			schema, err := cluster.Schema()
			a.stdout.printf("%s", schema)
			return err
		}),
	}
}

func (a *app) nodesCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "nodes", Short: "List the nodes, with defaults applied", Args: cobra.NoArgs,
		Example: "  bootsmith nodes --json",
		RunE: runE(func(context.Context, []string) error {
			c, err := ops.Load(a.folder)
			if err == nil && asJSON {
				a.printNodesJSON(c.Nodes)
			} else if err == nil {
				a.printNodesTable(c.Nodes)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print an array of {name, address, roles}")
	return cmd
}

type nodeRow struct {
	Name    string         `json:"name"`
	Address string         `json:"address"`
	Roles   []cluster.Role `json:"roles"`
}

func (a *app) printNodesJSON(nodes []cluster.Node) {
	rows := make([]nodeRow, len(nodes))
	for i, node := range nodes {
		rows[i] = nodeRow{node.Name, node.Address, node.Roles}
	}
	a.stdout.json(rows)
}

func (a *app) printNodesTable(nodes []cluster.Node) {
	rows := [][]string{{"NAME", "ADDRESS", "ROLES", "OS", "ARCH"}}
	for _, node := range nodes {
		rows = append(rows, []string{node.Name, node.Address, joinRoles(node.Roles), node.OS, node.Arch})
	}
	a.stdout.table(rows)
}

func joinRoles(roles []cluster.Role) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(roles), "[]"), " ", ",")
}
