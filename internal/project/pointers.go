package project

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/bucket"
	"example.com/bootsmith/internal/base/words"
	"example.com/bootsmith/internal/output"
)

// A published config is named after its digest, which says nothing of its node. So each one that holds the cluster's
// keys has an empty object, named holders/CLUSTER/NODE/GENERATION/FILE, by which any copy of the state can withdraw it.
func (p *Project) holdersFolder() string {
	return fmt.Sprintf("holders/%.8x", sha256.Sum256([]byte(p.Record().ID())))
}

// UploadPointers uploads the output's publish directory to userData.uploadTo, if that is set, and deletes the configs
// of the control planes and etcd members that have joined or were retired. The output must be open.
func (p *Project) UploadPointers(ctx context.Context) error {
	if p.Cluster.UserData.UploadTo == "" {
		return nil
	}
	folder, err := p.OpenBucket(p.Cluster.UserData.UploadTo)
	if err != nil {
		return err
	}
	objects, err := folder.List(ctx, "")
	if err != nil {
		return err
	}
	stored := sets.New[string]()
	for _, object := range objects {
		stored.Insert(object.Name)
	}
	if err := p.uploadConfigs(ctx, folder, stored); err != nil {
		return err
	}
	return p.withdrawConfigs(ctx, folder, stored)
}

func (p *Project) uploadConfigs(ctx context.Context, folder *bucket.Folder, stored sets.Set[string]) error {
	holdsKeys := sets.New[string]()
	for _, node := range p.Cluster.Nodes {
		if node.Has(cluster.RoleControlPlane) || node.Has(cluster.RoleEtcd) {
			holdsKeys.Insert(node.Name)
		}
	}
	count := 0
	for _, file := range p.Out.Manifest().In(output.PublishDir) {
		name := path.Base(file.Path)
		holder := path.Join(p.holdersFolder(), file.Node, strconv.Itoa(file.Generation), name)
		if p.isWithdrawn(file.Node, file.Generation) {
			continue
		}
		if holdsKeys.Has(file.Node) && !stored.Has(holder) {
			if err := folder.Upload(ctx, holder, os.DevNull); err != nil {
				return err
			}
		}
		if !stored.Has(name) {
			if err := folder.Upload(ctx, name, filepath.Join(p.OutDir(), file.Path)); err != nil {
				return err
			}
			count++
		}
	}
	if count > 0 {
		p.Progress("Uploaded %s to %s.", words.Plural(count, "config"), folder)
	}
	return nil
}

// isWithdrawn is false of a generation that this state does not know yet.
func (p *Project) isWithdrawn(node string, generation int) bool {
	record := p.Record()
	isRetired := generation < record.Nodes[node].Generation-record.Nodes[node].Spared
	return isRetired || generation == record.Newest(node) && record.Joined(node)
}

func (p *Project) withdrawConfigs(ctx context.Context, folder *bucket.Folder, stored sets.Set[string]) error {
	for _, holder := range sets.List(stored) {
		rest, isOwn := strings.CutPrefix(holder, p.holdersFolder()+"/")
		parts := strings.Split(rest, "/")
		if !isOwn || len(parts) != 3 {
			continue
		}
		node, name := parts[0], parts[2]
		if generation, err := strconv.Atoi(parts[1]); err != nil || !p.isWithdrawn(node, generation) {
			continue
		}
		// The holder is last, so that an interrupted command leaves it for the next.
		for _, object := range []string{name, holder} {
			if err := folder.Delete(ctx, object); err != nil {
				return err
			}
		}
		p.Progress("%s: withdrew its config from %s.", node, folder)
	}
	return nil
}
