package ops

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/output"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// Recover rebuilds a lost state from rendered configs, or from copies of
// nodes' files. At least one path must come from a control plane.
func Recover(f *project.Folder, paths []string) error {
	p, err := f.Open(project.ChangeFiles)
	if err != nil {
		return err
	}
	defer p.Close()
	if state, err := openStateIgnoringLock(p); err != nil || state.Fingerprint() != "" {
		return fmt.Errorf("%s is not empty, and nothing in it is ever overwritten\n  If the state in it is damaged, move it away first", p.StateDir())
	}
	c := p.Cluster
	t, nodes := topology.Of(c), map[string]pki.Credentials{}
	var network *cluster.Network
	etcdTags, hasApprover := map[string]string{}, false
	for _, path := range paths {
		err := eachNodeIn(path, func(files unpack.Files) {
			held := files.Credentials(t)
			if known, ok := nodes[files.Node()]; !ok || held.Generation > known.Generation {
				nodes[files.Node()] = held
			}
			hasApprover = hasApprover || files.Setting("APPROVER") != ""
			if created, ok := files.Network(); ok {
				network, etcdTags[files.Setting("KUBERNETES_VERSION")] = &created, files.Setting("ETCD_TAG")
			}
		})
		if err != nil {
			return err
		}
	}
	if p.State, err = pki.Recover(c, nodes); err != nil {
		return err
	}
	p.Record().Approver = hasApprover
	if network != nil {
		p.Record().LearnNetwork(*network)
	}
	for kubernetes, tag := range etcdTags {
		p.Record().RecordEtcdTag(kubernetes, tag)
	}
	if err := saveImportedKeys(p); err != nil {
		return err
	}
	p.Changed("Rebuilt the state of %s in %s from the keys of %s. The cluster is recorded as running.", c.Name, p.StateDir(), words.Plural(len(nodes), "node"))
	warnOfLostRecoveryKeys(p, nodes)
	kept := func(name string) bool {
		return nodes[name].Generation > 0 && nodes[name].Generation == p.Record().Newest(name)
	}
	if others := slices.DeleteFunc(project.NodeNames(c), kept); len(others) > 0 {
		p.Changed("The configs of %s will differ from the configs that they booted from. Running machines need no change.", words.Plural(len(others), "node"))
	}
	return nil
}

func eachNodeIn(path string, take func(unpack.Files)) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	read := func(path string) (unpack.Files, error) {
		machine, err := unpack.ConfigFile(path)
		return machine.Files, err
	}
	if info.IsDir() {
		read = unpack.Disk
	}
	switch files, err := read(path); {
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	case files != nil && files.Node() == "":
		return fmt.Errorf("%s is not from a node that bootsmith configured\n  For a cluster that was created with kubeadm alone, use `bootsmith adopt`", path)
	case files != nil:
		take(files)
		return nil
	}
	entries, err := os.ReadDir(path)
	isConfigDir := func(entry os.DirEntry) bool {
		return entry.Name() == output.NodesDir || entry.Name() == output.PoolsDir
	}
	isOutput := slices.ContainsFunc(entries, isConfigDir)
	for _, entry := range entries {
		if err == nil && (isConfigDir(entry) || !isOutput && !entry.IsDir() && entry.Name()[0] != '.') {
			err = eachNodeIn(filepath.Join(path, entry.Name()), take)
		}
	}
	return err
}
