package plan

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/nodeconfig/assets"
)

// A sandbox runs the scripts of a switch in a temporary folder, which stands in for the node's root.
type sandbox struct {
	*testing.T
	root, env string
}

// sandboxLib takes the place of lib.sh, and of every program that would reach outside the folder.
const sandboxLib = `set -euf
umask 077
ETC=$ROOT/etc VAR=$ROOT/var
load() { :; }
sync() { :; }
restorecon() { :; }
getent() { [ -d "$ROOT/home/$2" ] && echo "$2:x:1:1::$ROOT/home/$2:/bin/sh"; }
chroot() { shift 2; "$@"; }
python3() { case $2 in *default_user*) echo debian ;; *) echo true ;; esac; }
mountpoint() { [ -e "$2.mounted" ]; }
umount() { rm "$1.mounted"; }
PATH=$ROOT/bin:$PATH
`

func newSandbox(t *testing.T, c *Comparison) sandbox {
	s := sandbox{T: t, root: t.TempDir()}
	input := c.SwitchInput("", Trial{HealthTimeout: time.Minute}, time.Now())
	require.NotEmpty(t, input)
	s.env = strings.NewReplacer(procSys, s.root+procSys, "/var/mnt/", s.root+"/mnt/").Replace(input[0].Content)
	s.write("var/.keep", "")
	s.write("bin/cloud-init", "#!/bin/sh\ncat \"$ROOT/cloud-keys\"\n")
	return s
}

func (s sandbox) write(name, text string) {
	file := filepath.Join(s.root, name)
	require.NoError(s, os.MkdirAll(filepath.Dir(file), 0o700))
	require.NoError(s, os.WriteFile(file, []byte(text), 0o700))
}

// read returns "" for a file that does not exist.
func (s sandbox) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.root, name))
	return string(text)
}

func (s sandbox) try(script, step string) (string, error) {
	text := strings.Replace(assets.Read("host/"+script+".sh"), ". ./lib.sh\n", sandboxLib, 1)
	shell := exec.Command("sh", "-c", s.env+text, script, step)
	shell.Dir, shell.Env = s.root, []string{"ROOT=" + s.root, "PATH=" + os.Getenv("PATH")}
	output, err := shell.CombinedOutput()
	return string(output), err
}

func (s sandbox) run(script, step string) {
	output, err := s.try(script, step)
	require.NoError(s, err, output)
}
