package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"example.com/bootsmith/e2e/parts"
)

// Needs is what a test needs installed beyond what an ordinary cluster does. Tests themselves have no network.
type Needs struct {
	// Kubernetes lists the other versions that it boots, which need their images too.
	Kubernetes []string
	Parts      []parts.Part
}

// Benchmarks is the name under which Main looks up the needs of all benchmarks.
const Benchmarks = "benchmarks"

// ordinaryCluster is what every test gets: enough to boot a cluster on any of the stand-ins.
func ordinaryCluster() Needs {
	return Needs{
		Kubernetes: []string{KubernetesVersion()},
		Parts: []parts.Part{
			parts.CoreOSRoot, parts.CloudRoot, parts.ImageRoot, parts.NodeTools, parts.Ignition, parts.Containerd,
		},
	}
}

// install returns the names of the parts, those of the images included.
func (n Needs) install() ([]string, error) {
	needed := slices.Clone(n.Parts)
	for _, version := range n.Kubernetes {
		if err := installKubernetes(version); err != nil {
			return nil, err
		}
		recipes, err := recipesFor(version)
		if err != nil {
			return nil, err
		}
		for _, r := range recipes {
			for _, part := range r.binaries {
				needed = append(needed, part)
			}
		}
	}
	return names(needed), parts.Install(needed...)
}

func names(list []parts.Part) (names []string) {
	for _, part := range list {
		names = append(names, part.Name())
	}
	return names
}

// allowances are the names of the parts that tests may use. They reach the isolated process in a file.
type allowances struct {
	Common []string
	ByTest map[string][]string
}

const allowancesFile = "allowances.json"

// installFor installs what the tests need, and nothing if there are none.
func installFor(tests []string, needs map[string]Needs) (err error) {
	allowed := allowances{ByTest: map[string][]string{}}
	if len(tests) > 0 {
		if allowed.Common, err = ordinaryCluster().install(); err != nil {
			return err
		}
	}
	for _, test := range tests {
		if allowed.ByTest[test], err = needs[test].install(); err != nil {
			return err
		}
	}
	data, err := json.Marshal(allowed)
	if err != nil {
		return err
	}
	return os.WriteFile(workPath(allowancesFile), data, 0o644)
}

// enforceNeeds stops the run when a test uses a part that it has not listed, which a warm cache would otherwise hide.
func enforceNeeds() error {
	data, err := os.ReadFile(workPath(allowancesFile))
	if err != nil {
		return err
	}
	var allowed allowances
	if err := json.Unmarshal(data, &allowed); err != nil {
		return err
	}
	parts.Watch(func(part parts.Part) {
		if err := allowed.check(part); err != nil {
			panic(err) // there is no testing.T at hand
		}
	})
	return nil
}

func (a allowances) check(part parts.Part) error {
	if slices.Contains(a.Common, part.Name()) {
		return nil
	}
	// The mirror notes where every version would be, whether or not it is installed.
	// A test that boots one is checked when its images are published.
	mirror := runtime.FuncForPC(reflect.ValueOf(downloads).Pointer()).Name()
	if strings.Contains(string(debug.Stack()), mirror+"(") {
		return nil
	}
	test := runningTest()
	if slices.Contains(a.ByTest[test], part.Name()) {
		return nil
	}
	return fmt.Errorf("%s uses the part %s, but does not list it: add it to needs in e2e/main_test.go", test, part.Name())
}

// A function that the testing package has called, in a dump of stacks.
var testFrame = regexp.MustCompile(`(?m)^\S+\.(Test|Benchmark)(\w*)\(.*\n\t.*\ntesting\.`)

// runningTest looks at all goroutines, as a step or a helper has its own. Lab tests run one at a time.
func runningTest() string {
	stacks := make([]byte, 16<<20)
	match := testFrame.FindSubmatch(stacks[:runtime.Stack(stacks, true)])
	switch {
	case match == nil:
		return "code outside a test's function"
	case string(match[1]) == "Benchmark":
		return Benchmarks
	}
	return "Test" + string(match[2])
}
