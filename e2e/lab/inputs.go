package lab

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// inputs finds what the result of each lab test can depend on.
type inputs struct {
	root     string // of the repository
	tests    declarations
	packages map[string]goPackage // by import path
	shared   []string             // the files that all tests depend on
	digests  map[string]string    // by path
}

// A goPackage is what `go list` says of one.
type goPackage struct {
	ImportPath, Name, Dir                 string
	GoFiles, CgoFiles, SFiles, EmbedFiles []string
	Deps                                  []string
}

func findInputs(root string) (*inputs, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	// So that it compares with the folders that `go list` names.
	if root, err = filepath.EvalSymlinks(root); err != nil {
		return nil, err
	}
	e2e := filepath.Join(root, "e2e")
	in := &inputs{root: root, packages: map[string]goPackage{}, digests: map[string]string{}}
	if in.tests, err = parseTests(e2e); err != nil {
		return nil, err
	}
	if err := in.listPackages(root, "./cmd/bootsmith"); err != nil {
		return nil, err
	}
	if err := in.listPackages(e2e, append(in.tests.importPaths(), ".", "./lab")...); err != nil {
		return nil, err
	}
	for _, name := range []string{"go.mod", "go.sum", "e2e/go.mod", "e2e/go.sum", "e2e/install-packages.sh"} {
		in.shared = append(in.shared, filepath.Join(root, name))
	}
	for path, p := range in.packages {
		if p.Dir == filepath.Join(root, "cmd", "bootsmith") || p.Dir == filepath.Join(e2e, "lab") || p.Dir == e2e {
			in.shared = append(in.shared, in.sourcesOf(path)...)
		}
	}
	return in, nil
}

func (in *inputs) listPackages(dir string, patterns ...string) error {
	const fields = "-json=ImportPath,Name,Dir,GoFiles,CgoFiles,SFiles,EmbedFiles,Deps"
	// With -e, a package that only a test behind a build tag imports may be broken.
	list := exec.Command("go", append([]string{"list", "-e", "-deps", fields}, patterns...)...)
	list.Dir, list.Stderr = dir, os.Stderr
	out, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list in %s: %w", dir, err)
	}
	for listed := json.NewDecoder(bytes.NewReader(out)); listed.More(); {
		var p goPackage
		if err := listed.Decode(&p); err != nil {
			return err
		}
		in.packages[p.ImportPath] = p
	}
	return nil
}

// sourcesOf lists the repository's files that are built into a package. go.sum stands for those of other modules.
func (in *inputs) sourcesOf(importPath string) (paths []string) {
	for _, imported := range append([]string{importPath}, in.packages[importPath].Deps...) {
		p := in.packages[imported]
		if !strings.HasPrefix(p.Dir+"/", in.root+"/") {
			continue
		}
		for _, name := range slices.Concat(p.GoFiles, p.CgoFiles, p.SFiles, p.EmbedFiles) {
			paths = append(paths, filepath.Join(p.Dir, name))
		}
	}
	return paths
}

// key is a digest of all that a test can depend on.
func (in *inputs) key(test string, needs Needs) (string, error) {
	facts := []string{runtime.Version(), KubernetesVersion(), fmt.Sprint(needs.Kubernetes, names(needs.Parts))}
	paths := slices.Clone(in.shared)
	for _, d := range in.tests.reachedBy(test) {
		facts = append(facts, d.source)
		for _, path := range slices.Sorted(maps.Keys(d.imports)) {
			name := cmp.Or(d.imports[path], in.packages[path].Name)
			if name == "_" || name == "." || slices.Contains(d.identifiers, name) {
				facts = append(facts, name+" "+path)
				paths = append(paths, in.sourcesOf(path)...)
			}
		}
		paths = append(paths, in.dataOf(d)...)
	}
	if slices.Contains(paths, in.root) {
		// A test that takes the whole repository may clone it, or stamp a build with its commit.
		commit, _ := Try("git", "-C", in.root, "rev-parse", "HEAD") // empty outside a clone
		facts = append(facts, commit)
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		digest, err := in.digest(path)
		if err != nil {
			return "", err
		}
		facts = append(facts, strings.TrimPrefix(path, in.root)+" "+digest)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", facts))), nil
}

var (
	pathAbove   = regexp.MustCompile(`\.\./[\w./-]*`)
	ownTestdata = regexp.MustCompile(`(^|[^\w/]|\./)testdata\b`)
	// Neither Git nor one of the repository's scripts says what it reads.
	readsAnything = regexp.MustCompile(`\bgit( |$)|\.\./\S+\.sh\b`)
)

// dataOf returns the files and folders that a declaration may read, judged by its strings.
func (in *inputs) dataOf(d *declaration) (paths []string) {
	for _, text := range d.literals {
		switch {
		case readsAnything.MatchString(text):
			paths = append(paths, in.root)
		case text == "..":
			paths = append(paths, in.namedAtTheTop(d.literals)...)
		case ownTestdata.MatchString(text):
			paths = append(paths, filepath.Join(in.root, "e2e", "testdata"))
		}
		for _, relative := range pathAbove.FindAllString(text, -1) {
			paths = append(paths, in.nearestExisting(filepath.Join(in.root, "e2e", relative)))
		}
	}
	extra := os.Getenv("BOOTSMITH_TEST_INPUTS")
	if extra != "" && slices.Contains(d.identifiers, "testkit") {
		paths = append(paths, extra)
	}
	return paths
}

// namedAtTheTop returns the top entries of the repository with which the strings start, or else the whole of it.
func (in *inputs) namedAtTheTop(texts []string) (paths []string) {
	for _, text := range texts {
		first, _, _ := strings.Cut(text, "/")
		if strings.Trim(first, ".") != "" {
			matches, _ := filepath.Glob(filepath.Join(in.root, first)) // not every string is a pattern
			paths = append(paths, matches...)
		}
	}
	if len(paths) == 0 {
		return []string{in.root}
	}
	return paths
}

// nearestExisting widens a path that the test completes as it runs to a folder of the repository.
func (in *inputs) nearestExisting(path string) string {
	for ; strings.HasPrefix(path, in.root+"/"); path = filepath.Dir(path) {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return in.root
}

// digest covers a file, or all files under a folder but for Git's own and what make builds.
func (in *inputs) digest(top string) (string, error) {
	if digest, known := in.digests[top]; known {
		return digest, nil
	}
	hash := sha256.New()
	// WalkDir follows no link, not even at the top.
	target, err := filepath.EvalSymlinks(top)
	if errors.Is(err, fs.ErrNotExist) {
		return "absent", nil
	} else if err != nil {
		return "", err
	}
	err = filepath.WalkDir(target, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		ignored := filepath.Dir(path) == in.root && slices.Contains([]string{".git", "bin", "dist"}, entry.Name())
		if ignored && entry.IsDir() {
			return fs.SkipDir
		}
		if ignored || !entry.Type().IsRegular() {
			return nil
		}
		data, err := os.ReadFile(path)
		_, _ = fmt.Fprintf(hash, "%q %x\n", strings.TrimPrefix(path, target), sha256.Sum256(data))
		return err
	})
	if err != nil {
		return "", err
	}
	in.digests[top] = fmt.Sprintf("%x", hash.Sum(nil))
	return in.digests[top], nil
}
