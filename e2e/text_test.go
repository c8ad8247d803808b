package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

// The main module's property test reads configs with Go's parsers; this one uses the nodes' own.
func TestUsersTextReachesTheDiskUnchanged(t *testing.T) {
	pieces := strings.Split("a| |\t|\n|\n\n|\r\n|'|\"|\\|$(id)|%20|+|#| #|: |- |---\n|...|{{ x }}|{%|no|~|1.30|007|52:54:00:12:34:56|é|😀|\u2028|\u0085|\x00|\x1b|\ufeff", "|")
	random := rand.New(rand.NewPCG(2027, 3))
	files, sums := "files:\n", ""
	for i := range 300 {
		var content string
		for range 1 + random.IntN(6) {
			content += pieces[random.IntN(len(pieces))]
		}
		path := fmt.Sprintf("/etc/text/%d $x '%%n' {{é}}: #", i)
		files += fmt.Sprintf("  - {path: %q, content: %s}\n", path, strconv.QuoteToASCII(content))
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(content)), path)
	}
	site := lab.NewSite(t)
	for _, system := range []string{"fcos", "debian"} {
		dir := render(t, header(system, "version: 1.36.4")+"nodes: [{name: c, roles: [control-plane]}]\n"+files)
		assert.Empty(t, inspect(t, site, system, lab.Config(t, dir, "c"), lab.KubernetesVersion(), "sha256sum --check --quiet <<'END'\n"+sums+"END"))
	}
}

func TestPyYAMLReadsPatchedTextAsText(t *testing.T) {
	values := []string{"52:54:00:12:34:56", "no", "Off", "1.30", "007", "0o7", "1_000", "1e3", ".inf", "2027-03-01", "=", "<<", "~", "y", "😀\u2028"}
	list, err := json.Marshal(values)
	require.NoError(t, err)
	dir := render(t, header("debian", "version: 1.36.4")+"nodes: [{name: 007, address: a, roles: [control-plane]}]\npatches: [{cloudInit: {packages: "+string(list)+"}}]")
	assert.JSONEq(t, `["007", `+string(list)+`]`, inspect(t, lab.NewSite(t), "debian", lab.Config(t, dir, "007"), lab.KubernetesVersion(),
		`python3 -c 'import json, sys, yaml; c = yaml.safe_load(sys.stdin); print(json.dumps([c["fqdn"], c["packages"]]))' <`+lab.SeedFile))
}

func TestFullDiskLosesNothing(t *testing.T) {
	dir := t.TempDir()
	lab.Run(t, "mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", dir)
	t.Cleanup(func() { lab.Run(t, "umount", dir) })
	file, ballast := filepath.Join(dir, "cluster.yaml"), filepath.Join(dir, "ballast")
	text := header("fcos", "version: 1.36.4") + "nodes:\n  - {name: c, roles: [control-plane]}\n  - {name: w1}\n"
	config := filepath.Join(dir, "out", "nodes", "c.ign")

	// The disk fills at each page of a first render, and then of a second.
	for _, text := range []string{text, text + "  - {name: w2}\n"} {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
		before, _ := os.ReadFile(config) // absent the first time
		require.Error(t, os.WriteFile(ballast, make([]byte, 1<<20), 0o644))
		for failures := 0; ; failures++ {
			_, err := lab.Try(lab.Bootsmith(), "render", "-f", file)
			if after, _ := os.ReadFile(config); before != nil {
				require.Equal(t, sha256.Sum256(before), sha256.Sum256(after))
			}
			if err == nil {
				assert.Greater(t, failures, 5)
				break
			}
			require.ErrorContains(t, err, "no space left on device")
			lab.Run(t, "truncate", "--size=-4096", ballast)
		}
		require.NoError(t, os.Remove(ballast))
		assert.Contains(t, lab.Run(t, lab.Bootsmith(), "render", "-f", file), "No config changed")
	}
}
