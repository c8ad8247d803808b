// Package support writes the archive of `bootsmith support`.
package support

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/ops"
	"example.com/bootsmith/internal/plan"
	"example.com/bootsmith/internal/project"
)

const (
	supportNodes = 20
	supportLines = 2000
)

// Write writes an archive of the cluster's status, and of some nodes' logs and configs with their secrets masked.
// It takes the control planes first, then the nodes that are not Ready. It returns the archive's path.
func Write(ctx context.Context, f *project.Folder, path string) (string, error) {
	p, err := f.Open(project.ReadState)
	if err != nil {
		return "", err
	}
	defer p.Close()
	if path == "" {
		path = p.Cluster.Name + p.Now.UTC().Format("-support-20060102-150405.tar.gz")
	}
	if _, err := os.Lstat(path); err == nil {
		return "", fmt.Errorf("%s exists\n  Give --to a new file name", path)
	}
	client, survey, err := p.Survey(ctx)
	if err != nil {
		return "", err
	}
	survey.DropPrivateErrors()
	if err := p.Cluster.ReadSecrets(cluster.Secret.Read); err != nil {
		p.Warn("a secret of cluster.yaml could not be read, so it is masked in the logs only if it looks like one.")
	}
	files, mask := map[string]string{}, newMask(p.Cluster)
	if err := ops.CompareReportedConfigs(p, survey); err != nil {
		files["render-error.txt"] = mask.all(err.Error())
	}
	if err := ops.AddClusterWide(ctx, p, client, &survey); err != nil {
		files["addons-error.txt"] = mask.all(err.Error())
	}
	status, err := json.MarshalIndent(survey, "", "  ")
	if err != nil {
		return "", err
	}
	files["status.json"] = mask.inJSON(string(status))

	rank := func(n live.Node) int {
		return slices.Index([]bool{slices.Contains(n.Roles, cluster.RoleControlPlane), !n.Ready, true}, true)
	}
	machines := slices.SortedStableFunc(slices.Values(survey.Nodes), func(a, b live.Node) int { return rank(a) - rank(b) })
	if len(machines) > supportNodes {
		p.Warn("the archive has the logs of %d of the %d nodes.", supportNodes, len(machines))
		machines = machines[:supportNodes]
	}
	for _, machine := range slices.DeleteFunc(slices.Clone(machines), live.Node.MayRunPods) {
		reason := cmp.Or(machine.Reason, "it has no Node")
		p.Warn("the archive has no logs of %s: %s.", machine.Name, reason)
		files["logs/"+machine.Name+"/unreachable.txt"] = mask.all(reason) + "\n"
	}
	addMaskedConfigs(p, files, mask, plan.Of(p.Cluster, p.Record(), live.Survey{Nodes: machines}))
	addLogs(ctx, client, files, mask, machines)
	if survey.API.Ready {
		addPodsAndEvents(ctx, client, files, mask, machines)
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	staged, err := safefile.StageStream(path, safefile.Secret, true, func(file io.Writer) error { return writeArchive(p, file, files) })
	if err != nil {
		return "", err
	}
	return path, staged.CommitDurably()
}

func addMaskedConfigs(p *project.Project, files map[string]string, mask mask, machines plan.Plan) {
	describer, err := p.Describer()
	if err != nil {
		return // render-error.txt has it
	}
	for _, n := range machines.Nodes {
		spec, err := describer.Spec(n.Source)
		if err != nil {
			continue
		}
		var text strings.Builder
		wanted := spec.Files()
		for _, path := range slices.Sorted(maps.Keys(wanted)) {
			if change := explain.CompareFile(nodefiles.File{}, wanted[path]); !strings.HasSuffix(path, ".sh") {
				fmt.Fprintf(&text, "%s: %s\n%s\n\n", change.Subject, change.Summary, strings.Join(change.Lines, "\n"))
			}
		}
		files["configs/"+spec.Name+".txt"] = mask.known(text.String())
	}
}

func addLogs(ctx context.Context, client *live.Client, files map[string]string, mask mask, machines []live.Node) {
	var mutex sync.Mutex
	var group errgroup.Group
	for _, machine := range slices.DeleteFunc(slices.Clone(machines), func(m live.Node) bool { return !m.MayRunPods() }) {
		names := []string{"bootsmith", "kubelet", "containerd"}
		if slices.Contains(machine.Roles, cluster.RoleControlPlane) {
			names = append(names, "kube-apiserver", "kube-controller-manager", "kube-scheduler")
		}
		if slices.Contains(machine.Roles, cluster.RoleEtcd) {
			names = append(names, "etcd")
		}
		group.Go(func() error {
			logs := client.Logs(machine, false)
			defer logs.Close()
			for _, name := range names {
				var log strings.Builder
				reached, err := logs.Copy(ctx, &log, name, supportLines, false)
				if err != nil {
					fmt.Fprintf(&log, "bootsmith could not read this log: %v\n", err)
				}
				mutex.Lock()
				files["logs/"+machine.Name+"/"+name+".log"] = mask.all(log.String())
				mutex.Unlock()
				if !reached {
					break
				}
			}
			return nil
		})
	}
	_ = group.Wait() // each failure is in its log
}

func writeArchive(p *project.Project, to io.Writer, files map[string]string) error {
	compressed := gzip.NewWriter(to)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: p.Cluster.Name + "-support/" + name, Mode: 0o600, Size: int64(len(files[name])), ModTime: p.Now}); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, files[name]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}
