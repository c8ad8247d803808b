package compat

import (
	"go/ast"
	"go/types"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root   = "../../.."
	module = "example.com/bootsmith/"
)

// layers lists the directories from the top down. A package may import only from its own directory and from later ones.
var layers = []string{
	"internal/dev", "cmd", "internal/cli", "internal/ops", "internal/rollout", "internal/project", "internal/plan", "internal/deliver",
	"internal/importer", "internal/inspect", "internal/live", "internal/refusal", "internal/output", "render", "internal/nodespec",
	"internal/nodeconfig", "pki", "internal/lifecycle", "internal/artifact", "internal/topology", "cluster",
	"internal/spec", "internal/base", "profiles", "templates",
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(directory string) bool { return strings.HasPrefix(pkg+"/", directory+"/") })
}

// importGraph returns what each package of the module imports. The module's own packages are named by their directories.
func importGraph(t *testing.T) map[string][]string {
	graph := map[string][]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if dir == "e2e" || dir == ".git" || entry.Name() == "testdata" {
			return fs.SkipDir
		}
		for _, file := range sources(t, dir) {
			imports := graph[dir]
			for _, imported := range file.Imports {
				imports = append(imports, strings.TrimPrefix(strings.Trim(imported.Path.Value, `"`), module))
			}
			graph[dir] = imports
		}
		return nil
	}))
	return graph
}

// dependencies returns, for each of the module's packages that pkg imports directly or indirectly, one chain of imports that leads there.
func dependencies(graph map[string][]string, pkg string) map[string]string {
	chains := map[string]string{pkg: pkg}
	for queue := []string{pkg}; len(queue) > 0; queue = queue[1:] {
		for _, imported := range graph[queue[0]] {
			if _, own := graph[imported]; own && chains[imported] == "" {
				chains[imported] = chains[queue[0]] + " -> " + imported
				queue = append(queue, imported)
			}
		}
	}
	return chains
}

func TestImportsRunOneWay(t *testing.T) {
	graph := importGraph(t)
	for pkg := range graph {
		require.GreaterOrEqual(t, layerOf(pkg), 0, "%s is in no layer: add its directory here and to docs/architecture.md", pkg)
		for dependency, chain := range dependencies(graph, pkg) {
			assert.GreaterOrEqual(t, layerOf(dependency), layerOf(pkg), "an import runs upwards: %s", chain)
		}
	}
	assert.Contains(t, dependencies(graph, "cmd/bootsmith"), "templates", "the graph must reach from the top layer to the bottom one")
}

func TestArchitecturePageListsTheLayersInOrder(t *testing.T) {
	page, err := os.ReadFile(root + "/docs/architecture.md")
	require.NoError(t, err)
	assert.Regexp(t, `(?ms)^`+strings.Join(layers, `\b.*^`)+`\b`, string(page))
}

func TestRenderAndNodeConfigDoNoIO(t *testing.T) {
	graph := importGraph(t)
	for pkg := range dependencies(graph, "render") {
		// unpack also reads copies of disks, but not for render.
		if pkg == "render" || pkg == "internal/nodespec" || strings.HasPrefix(pkg, "internal/nodeconfig/") && pkg != "internal/nodeconfig/unpack" {
			for _, forbidden := range []string{"os", "crypto/rand", "math/rand/v2", "net/http"} {
				assert.NotContains(t, graph[pkg], forbidden, pkg)
			}
		}
	}
}

func within(pkg, dir string) bool { return strings.HasPrefix(pkg+"/", dir+"/") }

// callers returns the product's packages that call a method or function of one of these names, or use such a constant.
func callers(t *testing.T, names ...string) map[string][]string {
	found := map[string][]string{}
	for pkg := range importGraph(t) {
		for _, file := range sources(t, pkg) {
			ast.Inspect(file, func(node ast.Node) bool {
				if selector, ok := node.(*ast.SelectorExpr); ok && slices.Contains(names, selector.Sel.Name) && !within(pkg, "internal/dev") {
					found[pkg] = append(found[pkg], types.ExprString(selector))
				}
				return true
			})
		}
	}
	return found
}

// Go itself keeps internal/rollout/internal/change, which has the operations, from any other package.
func TestOnlyTheRolloutCanChangeACluster(t *testing.T) {
	for pkg, imports := range importGraph(t) {
		for _, imported := range imports {
			if imported == "internal/live/wire" {
				assert.Contains(t, []string{"internal/live", "internal/rollout/internal/change"}, pkg, "imports the connections that can write")
			}
			if strings.HasPrefix(imported, "k8s.io/client-go/rest") || strings.HasPrefix(imported, "k8s.io/client-go/kubernetes") {
				assert.True(t, pkg == "internal/live/wire" || within(pkg, "internal/dev"), "%s makes a connection of its own", pkg)
			}
		}
	}
	writes := callers(t, "MergePatch", "Delete", "Send", "Apply", "Exec", "MethodPost", "MethodPut", "MethodPatch", "MethodDelete")
	assert.NotEmpty(t, writes["internal/rollout/internal/change"])
	assert.Empty(t, writes["internal/live"], "package live only reads")
}

func TestPackageLiveAsksEtcdAndNodesOnlyWhatChangesNothing(t *testing.T) {
	reads := []string{`"maintenance/status"`, `"cluster/member/list"`, `"maintenance/snapshot"`, `"kv/range"`, `"logs"`, `"read"`, `"snapshot"`}
	asked := 0
	for _, file := range sources(t, "internal/live") {
		ast.Inspect(file, func(node ast.Node) bool {
			call, ok := node.(*ast.CallExpr)
			if ok && regexp.MustCompile(`\.(AskEtcd\w*|PostEtcd|Stream|Run|RunForFiles)$`).MatchString(types.ExprString(call.Fun)) {
				asked++
				isRead := func(argument ast.Expr) bool { return slices.Contains(reads, types.ExprString(argument)) }
				assert.True(t, slices.ContainsFunc(call.Args, isRead), types.ExprString(call))
			}
			return true
		})
	}
	assert.GreaterOrEqual(t, asked, len(reads))
}

func TestOnlyTheRolloutGivesUpAMachineOrItsData(t *testing.T) {
	found := callers(t, "Supersede", "Remove", "Restore", "Refound", "Arm", "EndRotation")
	onRecord := regexp.MustCompile(`(?i)(record(\(\))?|ledger.*)\.\w+$`)
	for pkg, calls := range found {
		for _, call := range calls {
			assert.True(t, pkg == "internal/rollout" || !onRecord.MatchString(call), "%s calls %s", pkg, call)
		}
	}
	assert.True(t, slices.ContainsFunc(found["internal/rollout"], onRecord.MatchString))
	assert.Equal(t, []string{"internal/rollout"}, slices.Collect(maps.Keys(callers(t, "BootOnce"))))
}

func TestThePlannerDoesNoIO(t *testing.T) {
	for _, forbidden := range []string{"context", "os", "os/exec", "io", "net/http", "crypto/rand"} {
		assert.NotContains(t, importGraph(t)["internal/plan"], forbidden)
	}
	assert.Empty(t, callers(t, "Now", "Client")["internal/plan"])
}
