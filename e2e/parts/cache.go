// Package parts installs the real programs and root file systems that the lab
// runs, and keeps them in the user's cache directory between runs.
package parts

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// A Part is a directory that is built once. Its name holds everything that
// its contents depend on, so a changed recipe needs a changed name.
type Part struct {
	name  string
	needs []Part
	build func(dir string) error
}

// CacheDir is where parts are kept: $BOOTSMITH_LAB_CACHE, or a folder in the user's cache.
func CacheDir() string {
	if dir := os.Getenv("BOOTSMITH_LAB_CACHE"); dir != "" {
		return dir
	}
	base, err := os.UserCacheDir()
	if err != nil {
		base = "/var/cache"
	}
	return filepath.Join(base, "bootsmith-lab")
}

// Name is that of the part's folder in the cache.
func (p Part) Name() string { return p.name }

var watcher = func(Part) {}

// Watch has Path report each part that it is asked about. Call it before any goroutine uses a part.
func Watch(report func(Part)) { watcher = report }

// Path names a file inside the part.
func (p Part) Path(elem ...string) string {
	watcher(p)
	return filepath.Join(CacheDir(), p.name, filepath.Join(elem...))
}

// Install builds those of the parts, and of what they need, that are not cached.
func Install(parts ...Part) error {
	for _, p := range parts {
		// conda writes the prefix into what it installs, so a part is built
		// in place and a marker says that it is whole.
		marker := p.Path() + ".done"
		if _, err := os.Stat(marker); err == nil {
			continue
		}
		if err := Install(p.needs...); err != nil {
			return err
		}
		if err := os.RemoveAll(p.Path()); err != nil {
			return err
		}
		if err := os.MkdirAll(CacheDir(), 0o755); err != nil {
			return err
		}
		start := time.Now()
		if err := p.build(p.Path()); err != nil {
			return fmt.Errorf("installing %s: %w", p.name, err)
		}
		log.Printf("installed %s in %s", p.name, time.Since(start).Round(time.Second))
		if err := os.WriteFile(marker, nil, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// run starts a program in dir and returns its output, which an error also holds.
func run(dir string, env []string, argv ...string) (string, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", argv, err, out)
	}
	return string(out), nil
}
