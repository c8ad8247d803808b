package ops

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/artifact/lockfile"
	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/live"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/output"
)

// openOutput opens the output directory. A state of an older format lacks the network settings, so they are read from the configs.
func (s *session) openOutput() (err error) {
	if err := checkStateOutsideOutput(s.StateDir(), s.OutDir()); err != nil {
		return err
	}
	if s.out, err = output.Open(s.OutDir(), s.life().ID()); err != nil {
		return err
	}
	configs := s.out.Manifest().Configs()
	for i := 0; i < len(configs) && !s.life().KnowsNetwork(); i++ {
		machine, _ := unpack.ConfigFile(filepath.Join(s.OutDir(), configs[i].Path)) // an unreadable config is skipped
		if network, ok := machine.Network(); ok {
			s.life().LearnNetwork(network)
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

func (s *session) storedWatermarks() []storedWatermark {
	manifest := s.out.Manifest()
	if mark := &manifest.Watermark; manifest.Inferred {
		// An inferred manifest records neither the etcd CA before its restore, nor whether the state has had a later restore.
		isAhead := slices.ContainsFunc(manifest.Files, func(e output.Entry) bool { return e.Generation > s.life().Newest(e.Node) })
		if !isAhead {
			mark.EtcdCA = ""
		} else if mark.EtcdCA != "" && s.isUndoCopy() {
			mark.EtcdCABeforeRestore = s.life().EtcdCAFingerprint()
		}
	}
	return []storedWatermark{{s.cluster.Lock.Path, lifecycle.LockWatermark(s.cluster.Lock)}, {s.OutDir(), manifest.Watermark}}
}

// checkStateIsCurrent opens the output, and refuses a state that would hand out retired configs again.
func (s *session) checkStateIsCurrent() error {
	if err := s.openOutput(); err != nil || s.state.Fingerprint() == "" {
		return err
	}
	for _, w := range s.storedWatermarks() {
		if err := s.life().CheckNotOlder(w.mark, w.name); err != nil {
			return err
		}
	}
	for _, w := range s.storedWatermarks() {
		s.warnIfUndoing(w.mark)
	}
	return nil
}

func (s *session) warnIfUndoing(mark lifecycle.Watermark) {
	if s.life().UndoesRestore(mark) && !s.warnedOfUndo {
		s.warnedOfUndo = true
		s.warn("this is the state from before the last restore, so that restore is undone, and the configs that it retired are in use again.\n" +
			"  If any machine has booted from the restore's configs, put back the copy of the state whose name contains .restore-.")
	}
}

// catchUpWithFiles retires in the state every config that cluster.lock or the output directory shows as retired.
func (s *session) catchUpWithFiles() error {
	if err := s.openOutput(); err != nil || s.state.Fingerprint() == "" {
		return err
	}
	for _, w := range s.storedWatermarks() {
		for _, node := range s.life().CatchUp(s.cluster, w.mark) {
			s.progress("%s: caught up with config %d, from %s.", node, s.life().Newest(node), w.name)
		}
	}
	return nil
}

// saveState saves the state, and writes its CA, its watermark and the given download pins to cluster.lock.
func (s *session) saveState(pins ...download.File) error {
	recipientsBefore := s.state.Recipients()
	if err := s.state.Save(s.StateDir()); err != nil {
		return err
	}
	for _, recipient := range agefile.Missing(recipientsBefore, s.state.Recipients()) {
		s.warn("removed the recipient %s. Its holder still knows the cluster's keys, and can open earlier copies of the state and earlier backups.", recipient)
	}
	s.warnIfUndoing(lifecycle.LockWatermark(s.cluster.Lock))
	lock := s.life().Lock(s.cluster.Lock)
	if _, err := lockfile.Save(s.cluster.Lock, lock, pins); err != nil {
		return err
	}
	s.cluster.Lock = lock
	return nil
}

// isUndoCopy reports whether the state's file is the same as the copy from before the last restore.
func (s *session) isUndoCopy() bool {
	const suffix = ".before-restore"
	copies, _ := fs.Glob(os.DirFS(s.StateDir()), "*"+suffix) // fails only on a bad pattern
	return slices.ContainsFunc(copies, func(name string) bool {
		kept, _ := os.ReadFile(filepath.Join(s.StateDir(), name))
		current, err := os.ReadFile(filepath.Join(s.StateDir(), strings.TrimSuffix(name, suffix)))
		return err == nil && bytes.Equal(kept, current)
	})
}

// recordLiveCluster records the cluster as running, with its versions and etcd members, so that
// later commands can refuse unsafe edits offline. It reports whether the record changed.
func recordLiveCluster(life *lifecycle.Record, survey live.Survey) (changed bool) {
	// During a restore, the old cluster's API server looks the same as the new one's. Only the etcd CA tells them apart.
	if !survey.Etcd.HasQuorum && (!survey.API.Ready || life.Restoring()) {
		return false
	}
	known := func() string {
		oldest, newest := life.Versions()
		return fmt.Sprint(life.Running(), life.Founding.ClusterUID, life.RestoreUnconfirmed(), oldest, newest, life.EtcdMembers())
	}
	before := known()
	life.MarkRunning()
	life.RecordClusterUID(survey.ClusterUID)
	if oldest, newest := survey.ControlPlaneVersions(); oldest != "" {
		life.RecordVersions(oldest, newest)
	}
	if survey.Etcd.HasQuorum {
		var voters []string
		for _, member := range survey.Etcd.Members {
			if !member.Learner && member.Name != "" {
				voters = append(voters, member.Name)
			}
		}
		life.ConfirmEtcdCA()
		life.RecordEtcdMembers(voters)
	}
	return known() != before
}

// unknownRevocations returns each node's newest generation that the cluster has revoked but the
// state has not retired. That happens after `recover`, or with an old copy of the state.
func (s *session) unknownRevocations(ctx context.Context) (map[string]int, error) {
	revoked, err := s.client.Revoked(ctx)
	unknown, known := map[string]int{}, s.life().Generations()
	var lines []string
	for _, node := range slices.Sorted(maps.Keys(revoked)) {
		if newest := slices.Max(revoked[node]); known[node] <= newest {
			unknown[node] = newest
			lines = append(lines, fmt.Sprintf("%s: the cluster has revoked config %d, which the state did not record. Render again before you boot this node.", node, newest))
		}
	}
	s.report(Progress, lines...)
	return unknown, err
}

func retireThrough(life *lifecycle.Record, revoked map[string]int) {
	for node, generation := range revoked {
		life.RetireThrough(node, generation)
	}
}

// learnFromCluster must run before a node is retired, or the node's next config could be one that is revoked or in use.
// It also saves the state, which proves that the state can be saved before anything in the cluster changes.
func (s *session) learnFromCluster(ctx context.Context, survey live.Survey) error {
	if err := s.checkKeysAreCurrent(ctx); err != nil {
		return err
	}
	unknown, err := s.unknownRevocations(ctx)
	if err != nil {
		return err
	}
	retireThrough(s.life(), unknown)
	recordLiveCluster(s.life(), survey)
	return s.saveState()
}
