package netboot

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"example.com/bootsmith/internal/base/safefile"
)

// Through these files, a server tells `arm` whether a machine could boot now. No ticket has such a name.
const (
	serverLockFile    = "server.lock"
	fetchFailuresFile = "fetch-failures"
)

// announceServer makes IsServed true, until leave is called or the process dies.
func (l Ledger) announceServer() (leave func(), err error) {
	lock := flock.New(filepath.Join(l.dir, serverLockFile), flock.SetPermissions(safefile.Secret))
	if err := l.saveFetchFailures(nil); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, lock.RLock()
}

// IsServed reports whether a server runs on this ledger. If that cannot be told, it reports true.
func (l Ledger) IsServed() bool {
	lock := flock.New(filepath.Join(l.dir, serverLockFile), flock.SetFlag(os.O_RDWR))
	isFree, err := lock.TryLock()
	_ = lock.Unlock() // exiting unlocks too
	return !isFree && !errors.Is(err, fs.ErrNotExist)
}

func (l Ledger) saveFetchFailures(causes map[string]string) error {
	data, err := json.Marshal(causes)
	if err != nil {
		return err
	}
	return safefile.Write(filepath.Join(l.dir, fetchFailuresFile), data, safefile.Secret)
}

// FetchFailures returns why the server could not fetch a boot asset, by the asset's path.
func (l Ledger) FetchFailures() (causes map[string]string) {
	if data, err := os.ReadFile(filepath.Join(l.dir, fetchFailuresFile)); err == nil {
		_ = json.Unmarshal(data, &causes) // they only make for a warning
	}
	return causes
}
