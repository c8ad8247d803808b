package cli

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/download"
	"example.com/bootsmith/internal/keyring"
)

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "validate", Short: "Report every problem in cluster.yaml, and write nothing", Args: cobra.NoArgs,
		RunE: work(func(*cobra.Command, []string) error { return a.validate() }),
	}
}

// validate renders with throwaway keys, which finds colliding paths and oversized user data too.
func (a *app) validate() error {
	c, err := a.load()
	if err != nil {
		return err
	}
	// The file is right even if `lock` has not run yet. Any digest has the right size.
	a.warn(download.Unpinned(c))
	for _, file := range download.All(c) {
		if file.Digest == "" {
			file.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(file.URL)))
			c.Lock.Downloads = append(c.Lock.Downloads, file.Pin)
		}
	}
	var state keyring.State
	if _, err := state.Update(c, a.now); err != nil {
		return err
	}
	if err := eachConfig(c, &state, c.Configured(), discardConfig); err != nil {
		return err
	}
	a.stdout.printf("%s is valid: %s, Kubernetes %s.\n", a.file, plural(len(c.Nodes), "node"), c.Kubernetes.Version)
	return nil
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of cluster.yaml", Args: cobra.NoArgs,
		RunE: work(func(*cobra.Command, []string) error {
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
		RunE: work(func(*cobra.Command, []string) error {
			c, err := a.load()
			if err != nil {
				return err
			}
			if asJSON {
				a.printNodesJSON(c.Nodes)
			} else {
				a.printNodesTable(c.Nodes)
			}
			return nil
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
