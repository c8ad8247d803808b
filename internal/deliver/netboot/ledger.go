package netboot

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/nodeconfig/pxe"
)

// ServeDir is the subdirectory of the output directory that `serve` and `arm` write to.
const ServeDir = "serve"

// A Ticket records a machine's arming and its boot progress. The zero Ticket is not armed.
type Ticket struct {
	// Token is part of every URL of one arming, so that the URLs of earlier armings stop working.
	Token     string    `json:"token,omitempty"`
	Until     time.Time `json:"until,omitzero"`
	Forever   bool      `json:"forever,omitempty"`
	Reinstall bool      `json:"reinstall,omitempty"`
	// Subject describes the machine as it was when it was armed. The arming ends if that description changes.
	Subject string `json:"subject,omitempty"`
	// FetchedBy is the IP address that fetched the config during this arming.
	FetchedBy string `json:"fetchedBy,omitempty"`
	Installed bool   `json:"installed,omitempty"`

	Step     string    `json:"step,omitempty"`
	StepTime time.Time `json:"stepTime,omitzero"`
}

// Armed reports whether the machine's config may be fetched.
func (t Ticket) Armed(now time.Time) bool {
	return t.Forever || t.FetchedBy == "" && now.Before(t.Until)
}

// subject describes what an operator approves by arming a machine: which keys are served, to which MAC
// addresses, and which disk is overwritten.
func subject(m pxe.Machine) string {
	return fmt.Sprintf("cluster=%s generation=%d roles=%v os=%s disk=%s macs=%v", m.Cluster, m.Generation, m.Roles, m.OS, m.Disk, m.MACs)
}

// appliesTo reports whether the ticket was written for the machine as it is now.
func (t Ticket) appliesTo(m pxe.Machine) bool {
	if t.Subject == "" { // written by a bootsmith version that did not record it
		return !t.Forever || m.MayBeArmedForever()
	}
	return t.Subject == subject(m)
}

func (t Ticket) disarmed() Ticket {
	t.Until, t.Forever = time.Time{}, false
	return t
}

func (t Ticket) hasToken(token string) bool {
	return t.Token != "" && subtle.ConstantTimeCompare([]byte(t.Token), []byte(token)) == 1
}

// A Ledger keeps a ticket for each machine on disk, where the server and `arm` both find it.
type Ledger struct{ dir string }

// OpenLedger returns the ledger of an output directory. It creates no files.
func OpenLedger(outDir string) Ledger { return Ledger{filepath.Join(outDir, ServeDir)} }

func (l Ledger) path(name string) string { return filepath.Join(l.dir, name+".json") }

// Ticket returns the machine's current arming. It is not armed if the machine has changed since.
func (l Ledger) Ticket(m pxe.Machine) (Ticket, error) {
	t, err := l.read(m.Name)
	if !t.appliesTo(m) {
		t = t.disarmed()
	}
	return t, err
}

func (l Ledger) read(name string) (t Ticket, err error) {
	data, err := os.ReadFile(l.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return Ticket{}, nil
	} else if err == nil && json.Unmarshal(data, &t) != nil {
		return Ticket{}, fmt.Errorf("%s is damaged\n  Delete it, and arm the node again if need be", l.path(name))
	}
	return t, err
}

// update edits a machine's ticket under a file lock, and syncs the result to disk.
func (l Ledger) update(name string, edit func(*Ticket)) (err error) {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(l.dir, "."+name+".lock"), flock.SetPermissions(safefile.Secret))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	before, err := l.read(name)
	if err != nil {
		return err
	}
	after := before
	if edit(&after); after == before {
		return nil
	}
	data, err := json.Marshal(after)
	if err != nil {
		return err
	}
	return safefile.Write(l.path(name), append(data, '\n'), safefile.Secret)
}

// Arm arms a machine with the Until, Forever and Reinstall of the requested ticket. A machine that is already
// armed keeps its token, because it may be halfway through its boot.
func (l Ledger) Arm(m pxe.Machine, requested Ticket, now time.Time) error {
	return l.update(m.Name, func(t *Ticket) {
		if requested.Token, requested.Subject = t.Token, subject(m); !t.Armed(now) || !t.appliesTo(m) || t.Reinstall != requested.Reinstall {
			requested.Token = rand.Text()
		}
		requested.Installed, requested.Step, requested.StepTime = t.Installed, "armed", now
		*t = requested
	})
}

func (l Ledger) Disarm(name string, now time.Time) error {
	return l.update(name, func(t *Ticket) {
		if t.Armed(now) {
			t.Until, t.Forever, t.Step, t.StepTime = time.Time{}, false, "disarmed", now
		}
	})
}

// Reconcile disarms each machine that has changed or been removed since it was armed, and returns their names.
// It saves the result, so that reverting the change does not re-arm them. It also adds a Subject to tickets that
// lack one.
func (l Ledger) Reconcile(rack *Rack, now time.Time) (ended []string, err error) {
	files, _ := fs.Glob(os.DirFS(l.dir), "*.json") // a directory that cannot be read has none
	for _, file := range files {
		name := strings.TrimSuffix(file, ".json")
		m, rendered := rack.Named(name)
		if t, unread := l.read(name); unread != nil || !t.Armed(now) || t.Subject == subject(m) {
			continue
		}
		err = errors.Join(err, l.update(name, func(t *Ticket) {
			if rendered && t.appliesTo(m) {
				t.Subject = subject(m)
				return
			}
			*t, ended = t.disarmed(), append(ended, name)
			t.Step, t.StepTime = "disarmed, as its config changed", now
		}))
	}
	return ended, err
}

// InUse reports whether any machine has been armed or served.
func (l Ledger) InUse() bool {
	_, err := os.Stat(l.dir)
	return err == nil
}
