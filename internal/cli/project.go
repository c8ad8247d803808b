package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/keyring"
)

// load reads cluster.yaml and prints its warnings.
func (a *app) load() (*cluster.Cluster, error) {
	c, err := cluster.Load(a.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s\n  Name the file with -f, or write one with `bootsmith init`", a.file)
	} else if err != nil {
		return nil, err
	}
	a.warn(c.Warnings)
	return c, nil
}

func (a *app) warn(warnings cluster.Problems) {
	for _, warning := range warnings {
		warning.Message = "warning: " + warning.Message
		a.stderr.printf("%v\n", warning)
	}
}

// change loads the cluster for a command that writes, which then runs alone in this folder.
func (a *app) change(run func(*cluster.Cluster) error) error {
	return a.alone(func() error {
		c, err := a.load()
		if err != nil {
			return err
		}
		return run(c)
	})
}

// alone locks the folder itself, so that bad input leaves no file.
func (a *app) alone(run func() error) error {
	lock := flock.New(filepath.Dir(a.file), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Unlock() }() // exiting unlocks too
	// Where folders cannot be locked, as on Windows, the state's own lock still keeps it whole.
	if locked, err := lock.TryLock(); err == nil && !locked {
		a.stderr.printf("Waiting for another bootsmith in this folder.\n")
		if err := lock.Lock(); err != nil {
			return err
		}
		a.now = time.Now()
	}
	return run()
}

// beside is the path that a flag gives, or else the default beside cluster.yaml.
func (a *app) beside(flag, name string) string {
	return cmp.Or(flag, filepath.Join(filepath.Dir(a.file), name))
}

func (a *app) statePath() string { return a.beside(a.stateDir, "state") }

// existingState is for commands that have nothing to do before the first render.
func (a *app) existingState(c *cluster.Cluster) (*keyring.State, error) {
	state, err := keyring.Open(a.statePath(), c)
	if err == nil && state.Fingerprint() == "" {
		return nil, fmt.Errorf("there is no state in %s yet\n  Run `%s` first", a.statePath(), a.command("render"))
	}
	return state, err
}

// command spells out a command for the same cluster, ready to paste.
func (a *app) command(name string) string {
	line := "bootsmith " + name
	if a.file != "cluster.yaml" {
		line += " -f " + shellWord(a.file)
	}
	if a.stateDir != "" {
		line += " --state " + shellWord(a.stateDir)
	}
	return line
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:=-]+$`)

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func date(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
