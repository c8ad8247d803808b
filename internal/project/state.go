package project

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/artifact/lockfile"
	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/output"
)

// OpenOutput opens the output directory. What a state of an older format lacks is read from the configs.
func (p *Project) OpenOutput() (err error) {
	if err := checkStateOutsideOutput(p.StateDir(), p.OutDir()); err != nil {
		return err
	}
	if p.Out, err = output.Open(p.OutDir(), p.Record().ID()); err != nil {
		return err
	}
	configs := p.Out.Manifest().Configs()
	for i := 0; i < len(configs) && !p.Record().KnowsNetwork(); i++ {
		machine, _ := unpack.ConfigFile(filepath.Join(p.OutDir(), configs[i].Path)) // an unreadable config is skipped
		if network, ok := machine.Network(); ok {
			p.Record().LearnNetwork(network)
		}
	}
	for _, config := range configs {
		if held := p.Record().Nodes[config.Node]; held.Host == "" && held.Rendered == config.Digest && p.Record().OnlyRunsEtcd(config.Node) {
			machine, _ := unpack.ConfigFile(filepath.Join(p.OutDir(), config.Path))
			p.Record().RecordHost(config.Node, nodespec.ReadHostDigest(machine), "")
		}
	}
	return nil
}

// checkStateOutsideOutput keeps the state out of the output directory, which people serve, copy and delete.
func checkStateOutsideOutput(stateDir, outDir string) error {
	state, err := filepath.Abs(stateDir)
	if err != nil {
		return err
	}
	out, err := filepath.Abs(outDir)
	if err != nil {
		return err
	}
	if inside, err := filepath.Rel(out, state); err == nil && filepath.IsLocal(inside) {
		return fmt.Errorf("the state directory %s would be inside the output directory %s\n  Give them separate directories with --state and -o", stateDir, outDir)
	}
	return nil
}

// A storedWatermark is a watermark, with the name of the file or directory that holds it.
type storedWatermark struct {
	name string
	mark lifecycle.Watermark
}

func (p *Project) storedWatermarks() []storedWatermark {
	manifest := p.Out.Manifest()
	if mark := &manifest.Watermark; manifest.Inferred {
		// An inferred manifest records neither the etcd CA before its restore, nor whether the state has had a later restore.
		isAhead := slices.ContainsFunc(manifest.Files, func(e output.Entry) bool { return e.Generation > p.Record().Newest(e.Node) })
		if !isAhead {
			mark.EtcdCA = ""
		} else if mark.EtcdCA != "" && p.isUndoCopy() {
			mark.EtcdCABeforeRestore = p.Record().EtcdCAFingerprint()
		}
	}
	return []storedWatermark{{p.Cluster.Lock.Path, lifecycle.LockWatermark(p.Cluster.Lock)}, {p.OutDir(), manifest.Watermark}}
}

// CheckStateIsCurrent opens the output, and refuses a state that would hand out retired configs again.
func (p *Project) CheckStateIsCurrent() error {
	if err := p.OpenOutput(); err != nil || p.State.Fingerprint() == "" {
		return err
	}
	for _, w := range p.storedWatermarks() {
		if err := p.Record().CheckNotOlder(w.mark, w.name); err != nil {
			return err
		}
	}
	for _, w := range p.storedWatermarks() {
		p.warnIfUndoing(w.mark)
	}
	return nil
}

// CheckStateAgainstLock refuses a state that is older than cluster.lock.
func (p *Project) CheckStateAgainstLock() error {
	return p.Record().CheckNotOlder(lifecycle.LockWatermark(p.Cluster.Lock), p.Cluster.Lock.Path)
}

func (p *Project) warnIfUndoing(mark lifecycle.Watermark) {
	if p.Record().UndoesRestore(mark) && !p.warnedOfUndo {
		p.warnedOfUndo = true
		p.Warn("this is the state from before the last restore, so that restore is undone, and the configs that it retired are in use again.\n" +
			"  If any machine has booted from the restore's configs, put back the copy of the state whose name contains .restore-.")
	}
}

// CatchUpWithFiles retires in the state every config that cluster.lock or the output directory shows as retired.
func (p *Project) CatchUpWithFiles() error {
	if err := p.OpenOutput(); err != nil || p.State.Fingerprint() == "" {
		return err
	}
	for _, w := range p.storedWatermarks() {
		for _, node := range p.Record().CatchUp(p.Cluster, w.mark) {
			p.Progress("%s: caught up with config %d, from %s.", node, p.Record().Newest(node), w.name)
		}
	}
	return nil
}

// SaveState saves the state, and writes its CA, its watermark and the given download pins to cluster.lock.
func (p *Project) SaveState(pins ...download.File) error {
	recipientsBefore := p.State.Recipients()
	if err := p.State.Save(p.StateDir()); err != nil {
		return err
	}
	for _, recipient := range agefile.Missing(recipientsBefore, p.State.Recipients()) {
		p.Warn("removed the recipient %s. Its holder still knows the cluster's keys, and can open earlier copies of the state and earlier backups.", recipient)
	}
	p.warnIfUndoing(lifecycle.LockWatermark(p.Cluster.Lock))
	lock := p.Record().Lock(p.Cluster.Lock)
	if _, err := lockfile.Save(p.Cluster.Lock, lock, pins); err != nil {
		return err
	}
	p.Cluster.Lock = lock
	return nil
}

// isUndoCopy reports whether the state's file is the same as the copy from before the last restore.
func (p *Project) isUndoCopy() bool {
	const suffix = ".before-restore"
	copies, _ := fs.Glob(os.DirFS(p.StateDir()), "*"+suffix) // fails only on a bad pattern
	return slices.ContainsFunc(copies, func(name string) bool {
		kept, _ := os.ReadFile(filepath.Join(p.StateDir(), name))
		current, err := os.ReadFile(filepath.Join(p.StateDir(), strings.TrimSuffix(name, suffix)))
		return err == nil && bytes.Equal(kept, current)
	})
}
