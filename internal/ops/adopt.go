package ops

import (
	"context"
	"errors"
	"fmt"
	"os"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/rollout"
	"example.com/bootsmith/pki"
)

// Adopt creates the state from a copy of a kubeadm control plane's
// /etc/kubernetes/pki, so that workers can be added to that cluster.
func Adopt(f *project.Folder, dir string) error {
	p, err := f.Open(project.ChangeFiles)
	if err != nil {
		return err
	}
	defer p.Close()
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	files, err := unpack.Disk(dir)
	switch {
	case err != nil:
		return err
	case files == nil:
		return fmt.Errorf("%s is not a directory with a ca.crt\n  Give a copy of a control plane's /etc/kubernetes/pki. To rebuild a lost state from a config, use `bootsmith recover`", dir)
	case files.Node() != "":
		return errors.New("this cluster was created by bootsmith, so it cannot be adopted\n  To rebuild its lost state, give the same directory to `bootsmith recover`")
	}
	// cluster.lock may already name the CA, because adopting again is how an adopted cluster's lost state is rebuilt.
	if p.State, err = openStateIgnoringLock(p); err != nil {
		return err
	}
	if err := p.State.Adopt(p.Cluster, files.Keys(), p.Now); err != nil {
		return err
	}
	if err := saveImportedKeys(p); err != nil {
		return err
	}
	p.Changed("Adopted the CA of %s into %s. Back up that directory and keep it secret. Delete %s.", p.Cluster.Name, p.StateDir(), dir)
	return nil
}

// openStateIgnoringLock opens the state. If there is none, it returns an empty state even though cluster.lock names a CA.
func openStateIgnoringLock(p *project.Project) (*pki.State, error) {
	unlocked := *p.Cluster
	unlocked.Lock = cluster.Lock{}
	return pki.Open(p.StateDir(), &unlocked)
}

// saveImportedKeys saves a state that was built from imported keys. It fails if cluster.lock names other keys.
func saveImportedKeys(p *project.Project) error {
	lock := p.Cluster.Lock
	if mark := lifecycle.LockWatermark(lock); lifecycle.LockedID(lock) == p.Record().ID() {
		p.Record().CatchUp(p.Cluster, mark)
		if p.Record().CheckNotOlder(mark, lock.Path) != nil {
			return fmt.Errorf("these keys are from before the restore or the rotation that %s records, so the cluster no longer uses all of them\n  Give the config or the files of a restored control plane, or of one that has the new keys", lock.Path)
		}
	}
	p.Record().Imported = true
	if err := p.SaveState(); err != nil {
		return err
	}
	p.WarnIfLockedOut()
	return nil
}

// Enrol checks that an adopted cluster can take cluster.yaml's workers, and adds the RBAC bindings for their certificates.
func Enrol(ctx context.Context, f *project.Folder) error {
	p, err := f.Open(project.ReadState)
	if err != nil {
		return err
	}
	defer p.Close()
	if !p.Record().Adopted() {
		return errors.New("this cluster was not adopted, so its control planes already admit workers\n  There is nothing to do")
	}
	client, err := p.Connect()
	if err == nil {
		err = client.CheckJoinable(ctx)
	}
	if err != nil {
		return err
	}
	return rollout.Run(ctx, p, rollout.Options{}, rollout.Revoke{}, rollout.Enrol{})
}
