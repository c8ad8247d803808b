package compat

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

// These are the Go names that the user docs or an Example of some release show. The compiler checks their types.
// Add to the list, and never change or remove a line.
var (
	_ func(string) (*cluster.Cluster, error)         = cluster.Load
	_ func(string, []byte) (*cluster.Cluster, error) = cluster.Parse
	_ []cluster.Node                                 = cluster.Cluster{}.Nodes
	_ []cluster.Role                                 = cluster.Node{}.Roles
	_ error                                          = cluster.Problems{}
	_ []cluster.Problem                              = cluster.Problems{}
	_ int                                            = cluster.Problem{}.Line
	_ string                                         = cluster.Problem{}.Message
	_ string                                         = cluster.Problem{}.Fix

	_ func(string, *cluster.Cluster) (*pki.State, error)              = pki.Open
	_ func(*pki.State, *cluster.Cluster, time.Time) ([]string, error) = (*pki.State).Update
	_ func(*pki.State, string) error                                  = (*pki.State).Save
	_ func(*pki.State, cluster.Node) (pki.Credentials, error)         = (*pki.State).Credentials
	_ map[string]string                                               = pki.Credentials{}.Files

	_ func(*cluster.Cluster, *pki.State) (*render.Renderer, error) = render.New
	_ func(*render.Renderer, cluster.Node) (render.Config, error)  = (*render.Renderer).Node
	_ string                                                       = render.Config{}.File
)

// This finds a name only after its package, so a new method or field must be added to the list unprompted.
var goName = regexp.MustCompile(`\b(cluster|pki|render|profiles|templates)\.[A-Z]\w*`)

func TestGoNamesThatTheDocsShowArePinned(t *testing.T) {
	pinned := goName.FindAllString(Read(t, "library_test.go"), -1)
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md", "*/example_test.go"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			isForDevelopers := strings.HasSuffix(path, "architecture.md") || strings.HasSuffix(path, "testing.md")
			if !isForDevelopers {
				assert.Subset(t, pinned, goName.FindAllString(Read(t, path), -1), path)
			}
		}
	}
}
