// Package importer makes a cluster.yaml from the files of Kubespray,
// openshift-ansible and KubeOne, or from a spreadsheet of hosts.
//
// Each source format has a reader that fills in a draft. The draft is completed
// with defaults, written as YAML and validated like any cluster.yaml. Validation
// problems are reported at the position in the source that caused them.
package importer

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"

	"example.com/bootsmith/internal/importer/ansible"
	"example.com/bootsmith/internal/importer/sourcetree"
)

// Options are settings from the command line, which override the source. All may be empty.
type Options struct {
	Name, OS, Platform string
	// TerraformOutput is the path of a Terraform output whose values override the KubeOne manifest.
	TerraformOutput string
	// Stdin is read for the path "-".
	Stdin io.Reader
}

// A Result is a valid cluster.yaml, with notes on every difference from its source.
type Result struct {
	Text  string
	Notes []Note
	Nodes int
}

// Import converts a file or directory to a cluster.yaml. If the source is invalid, the error is a cluster.Problems.
func Import(path string, options Options) (Result, error) {
	d := &draft{start: sourcetree.Start(path), options: options}
	if err := d.read(path); err != nil {
		return Result{}, err
	}
	return d.finish()
}

func (d *draft) read(path string) error {
	if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
		return d.readDir(path)
	}
	file, err := d.open(path)
	if err != nil {
		return err
	}
	d.start = sourcetree.Start(file.Path)
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".csv" || extension == ".tsv" {
		return d.readCSV(file)
	}
	root, treeErr := parseTree(file)
	switch {
	case isManifest(root) || isTerraformOutput(root):
		return d.readKubeOne(root)
	case root.Get("apiVersion").Is(sourcetree.Scalar):
		return root.Refuse("this file has an apiVersion, but is not a KubeOneCluster manifest or an inventory", "A cluster.yaml needs no import. For a kubeadm cluster, see `bootsmith adopt --help`.")
	case root == nil && isCSV(file):
		return d.readCSV(file)
	case treeErr != nil:
		return treeErr
	}
	varsDir := filepath.Dir(path)
	if path == "-" {
		varsDir = ""
	}
	return d.readInventory(ansible.ReadFile(file, varsDir))
}

func (d *draft) open(path string) (sourcetree.File, error) {
	if path == "-" {
		return sourcetree.Read("(standard input)", d.options.Stdin)
	}
	return sourcetree.Open(path)
}

// parseTree parses a YAML or JSON file. It returns nil for any other format.
func parseTree(file sourcetree.File) (*sourcetree.Value, error) {
	if !file.IsTree() {
		return nil, nil
	}
	return file.Tree()
}

// readDir reads KubeOne's files if the directory has them under their usual names.
// Otherwise it reads the directory as an Ansible inventory.
func (d *draft) readDir(dir string) error {
	find := func(names ...string) string {
		for _, name := range names {
			path := filepath.Join(dir, name)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				return path
			}
		}
		return ""
	}
	manifest, output := find("kubeone.yaml", "kubeone.yml"), find("tf.json")
	switch {
	case manifest != "":
		d.options.TerraformOutput = cmp.Or(d.options.TerraformOutput, output)
		return d.read(manifest)
	case output != "":
		return d.read(output)
	}
	return d.readInventory(ansible.ReadDir(dir))
}
