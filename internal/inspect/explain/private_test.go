package explain

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
)

func TestUsersPrivateFileIsHiddenEvenAtAKnownPath(t *testing.T) {
	for _, known := range fileRoles {
		file := "/etc/" + strings.NewReplacer("*", "x", "?", "1").Replace(known.pattern)
		if strings.HasPrefix(file, "/etc/bootsmith/") || file == nodespec.ContainerdConfig {
			continue // cluster.yaml may not write these
		}
		with := func(text string) unpack.Machine {
			return unpack.Machine{Files: unpack.Files{file: text}, Modes: map[string]fs.FileMode{file: 0o640}, Units: map[string]string{}}
		}
		changes := Compare(with("one canary\n"), with("another canary\n"))
		assert.Equal(t, []Change{{file, "changed (secret, not shown)", true, []string{}}}, changes)
		assert.Len(t, Describe(with("canary\n")).Secrets, 1, file)
	}
}
