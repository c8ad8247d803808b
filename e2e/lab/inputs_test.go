package lab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sampleTests = `package e2e

import "m/fake"

var needs = "none"

func TestMain() { _ = needs }

type helper struct{}

func (*helper) run() { _ = "method" }

func newHelper() *helper { return nil }

const runbook = "../docs/runbook.md"

func TestPlain()    { _ = "plain" }
func TestHelper()   { newHelper().run() }
func TestFake()     { fake.Start() }
func TestRunbook()  { read(runbook) }
func TestChart()    { read("testdata/chart") }
func TestExamples() { read("..", "examples") }
func TestClone()    { run("git clone") }
`

var sampleRepository = map[string]string{
	"go.mod":                  "module m\n\ngo 1.26\n",
	"Makefile":                "",
	"cmd/bootsmith/main.go":   "package main\nimport _ \"m/product\"\n",
	"product/product.go":      "package product\nimport _ \"embed\"\n//go:embed boot.sh\nvar boot string\n",
	"product/product_test.go": "package product\n",
	"product/boot.sh":         "",
	"fake/fake.go":            "package fake\n",
	"docs/runbook.md":         "",
	"docs/other.md":           "",
	"examples/a/cluster.yaml": "",
	"e2e/go.mod":              "module m/e2e\n\ngo 1.26\nrequire m v0.0.0\nreplace m => ../\n",
	"e2e/all_test.go":         sampleTests,
	"e2e/lab/lab.go":          "package lab\nimport _ \"m/e2e/parts\"\n",
	"e2e/lab/lab_test.go":     "package lab\n",
	"e2e/parts/parts.go":      "package parts\n",
	"e2e/testdata/chart/a":    "",
}

func TestAnEditVoidsOnlyThePassesThatDependOnIt(t *testing.T) {
	const all = "Plain Helper Fake Runbook Chart Examples Clone"
	root := t.TempDir()
	writeTree(t, root, sampleRepository)
	keys := func(t *testing.T) map[string]string {
		in, err := findInputs(root)
		require.NoError(t, err)
		keys := map[string]string{}
		for test := range strings.FieldsSeq(all) {
			keys[test], err = in.key("Test"+test, Needs{})
			require.NoError(t, err)
		}
		return keys
	}
	before := keys(t)

	for _, edit := range []struct{ file, word, voids string }{
		{file: "go.mod", voids: all},
		{file: "product/product.go", voids: all},
		{file: "product/boot.sh", voids: all},
		{file: "e2e/lab/lab.go", voids: all},
		{file: "e2e/parts/parts.go", voids: all},
		{file: "Makefile", voids: "Clone"},
		{file: "docs/other.md", voids: "Clone"},
		{file: "product/product_test.go", voids: "Clone"},
		{file: "e2e/lab/lab_test.go", voids: "Clone"},
		{file: "fake/fake.go", voids: "Fake Clone"},
		{file: "docs/runbook.md", voids: "Runbook Clone"},
		{file: "e2e/testdata/chart/a", voids: "Chart Clone"},
		{file: "examples/a/cluster.yaml", voids: "Examples Clone"},
		{file: "e2e/all_test.go", word: "plain", voids: "Plain Clone"},
		{file: "e2e/all_test.go", word: "method", voids: "Helper Clone"},
		{file: "e2e/all_test.go", word: "none", voids: "Clone"},
	} {
		t.Run(edit.file+" "+edit.word, func(t *testing.T) {
			path, original := filepath.Join(root, edit.file), sampleRepository[edit.file]
			edited := original + "\n"
			if edit.word != "" {
				edited = strings.Replace(original, edit.word, "edited", 1)
			}
			require.NoError(t, os.WriteFile(path, []byte(edited), 0o644))
			defer writeTree(t, root, map[string]string{edit.file: original})

			var voided []string
			for test, key := range keys(t) {
				if key != before[test] {
					voided = append(voided, test)
				}
			}
			assert.ElementsMatch(t, strings.Fields(edit.voids), voided)
		})
	}
}
